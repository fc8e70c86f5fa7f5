"""Names for the types that every package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""An array whose dtype is settled at run time: float32 or float64, or that of a user's labels or pixels."""

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Hashes: TypeAlias = NDArray[np.uint64]
DType: TypeAlias = np.dtype[np.generic]

State: TypeAlias = dict[str, Any]
"""Plain data on its way to or from a file: nested dicts and lists of JSON values and numeric arrays."""
