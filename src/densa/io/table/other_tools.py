"""The files of other statistics and learning tools: Stata, SAS, SPSS, Weka's ARFF and LIBSVM."""

import io
import re
from pathlib import Path

import pandas as pd

from densa._util.limits import check_decompressed_size, check_empty_cells
from densa.io.compression import BLOCK_BYTES
from densa.io.options import ReadOptions
from densa.io.table.frames import as_frame, to_pandas, unique_names
from densa.io.textfile import TextFile
from densa.io.values.cells import from_objects

# After any comments, a line of a label and pairs of index and value. One pair like 9:30 is a time.
LIBSVM_START = (
    rb"(#[^\n]*\n)*(?!\S+\s+\d\d?:[0-5]\d\s*\n)[-+]?[\d.]+( qid:\d+)?([ \t]+\d+:[-+\d.e]+)+[ \t]*(#.*)?(\r?\n|\d*:?\Z)"
)

_REMEDY = "Load it as a sparse matrix in Python, and give that to an MLP estimator"
_ARFF_DATE = re.compile(r"""(?i)^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)date\b.*""")


def read_statistics(form: str, path: Path, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """Read a file of Stata, SAS or SPSS. A value that has a label becomes that label."""
    import pyreadstat

    read = getattr(pyreadstat, f"read_{form}")
    _, about = read(path, metadataonly=True, encoding=options.encoding)
    check_decompressed_size(8 * (about.number_rows or 0) * about.number_columns, path.name)
    labelling = {"apply_value_formats": True, "formats_as_category": False} if form in ("dta", "sav") else {}
    return to_pandas(read(path, encoding=options.encoding, **labelling)[0])


def read_arff(file: TextFile, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """Read a file of Weka's, dense or sparse."""
    import arff

    with file.open() as text:
        # The library has no type for dates, which are recognised by their values anyway.
        content = arff.load((_ARFF_DATE.sub(r"\1string", line) for line in text), return_type=arff.DENSE_GEN)
        names, rows = [name for name, _ in content["attributes"]], []
        for row in content["data"]:
            rows.append(row)
            check_empty_cells(len(rows) * len(names), file.size, file.path.name, _REMEDY)
    return as_frame(unique_names(names), (from_objects([row[at] for row in rows]) for at in range(len(names))))


def read_libsvm(file: TextFile, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """Read `label` and a column for each index: `x1`, `x2` and so on. A model's columns that no row has are zero."""
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(io.BytesIO(b"".join(file.blocks(BLOCK_BYTES, 0))), zero_based=True)
    known = [int(name[1:]) for name in options.names] if options.expects_no_header else []
    first, width = min(1, X.indices.min(initial=1), *known), max(X.shape[1], max(known, default=0) + 1)
    check_empty_cells(X.shape[0] * width, X.nnz, file.path.name, _REMEDY)
    X.resize(X.shape[0], width)
    frame = pd.DataFrame(X[:, first:].toarray(order="F"), columns=[f"x{at}" for at in range(first, width)], copy=False)
    return pd.concat([frame, pd.Series(y.astype(int) if (y % 1 == 0).all() else y, name="label")], axis=1)
