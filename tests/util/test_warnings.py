import warnings

import pytest

from densa._util.messages import filtering


def test_filters_that_overlap_take_out_only_themselves():
    before, first, second = (
        list(warnings.filters),
        filtering("ignore", UserWarning, "a"),
        filtering("ignore", Warning, "b"),
    )
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    warnings.warn("b", stacklevel=1)
    with pytest.raises(UserWarning):
        warnings.warn("a", stacklevel=1)
    second.__exit__(None, None, None)
    assert warnings.filters == before
