"""What every encoder does."""

from typing import ClassVar, Protocol, Self, TypeAlias, TypedDict

from scipy import sparse

from densa._util.types import Array, State
from densa.engine.rows import Rows
from densa.io.dataset import Inputs, Kind

Matrix: TypeAlias = Array | sparse.csr_matrix | Rows
"""Encoded rows, in one of the forms that the networks take."""


class Treatment(TypedDict):
    """How one input was encoded, and how many features it became."""

    input: str
    treatment: str
    features: int


class Encoder(Protocol):
    """Turns raw inputs into a matrix. Options go to `__init__`; only `fit_transform` learns from its rows."""

    kind: ClassVar[Kind]
    notes: list[str]

    @property
    def n_features_out(self) -> int:
        """The number of columns in the matrix."""

    @property
    def is_pretrained(self) -> bool:
        """Whether the features are a frozen network's, which mean nothing one by one."""

    def fit_transform(self, X: Inputs, y: Array | None = None) -> Matrix:
        """Learn the encoding and return the encoded rows. `y` holds class numbers from 0, or float targets."""

    def transform(self, X: Inputs) -> Matrix:
        """Encode new rows. Each row's result does not depend on the rows beside it."""

    def feature_names(self) -> list[str]:
        """Return a readable name for each column of the matrix."""

    def describe(self) -> list[Treatment]:
        """Say how each input was treated, as rows of a table."""

    def get_state(self) -> State:
        """Return everything that `transform` needs, as plain data."""

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a fitted encoder. Raises `InputError` if `state` is inconsistent."""
