"""What every encoder does."""

from typing import Any, ClassVar, Protocol, Self

from numpy.typing import NDArray

from densa._util.types import State
from densa.io.dataset import Kind

Matrix = Any
"""A float array, a CSR matrix or a `densa.engine.rows.Rows`: whatever the networks take."""


class Encoder(Protocol):
    """Turns raw inputs into a matrix. Options go to `__init__`; only `fit` looks at training rows."""

    kind: ClassVar[Kind]
    notes: list[str]
    n_features_out: int

    def fit_transform(self, X: Any, y: NDArray[Any] | None = None) -> Matrix:
        """Learn the encoding and return the encoded rows. `y` holds class numbers from 0, or float targets."""

    def transform(self, X: Any) -> Matrix:
        """Encode new rows. Each row's result does not depend on the rows beside it."""

    def feature_names(self) -> list[str]:
        """A readable name for each column of the matrix."""

    def describe(self) -> list[dict[str, Any]]:
        """How each input was treated, as rows of a table."""

    def get_state(self) -> State:
        """Everything that `transform` needs."""

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted encoder. Raises `InputError` if `state` is inconsistent."""
