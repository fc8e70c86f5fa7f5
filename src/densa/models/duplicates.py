"""Finding the rows that encode to the same numbers, and the groups that must share a fold."""

import hashlib
from collections.abc import Iterable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import bdtrc

from densa._util.types import Array, Hashes, Indices
from densa.encoding.base import Matrix
from densa.engine.rows import Rows

BLOCK_VALUES = 2**20
ROWS_SAMPLED = 10_000
FINGERPRINTED_ROWS = 16
ROWS_PER_LEVEL = 4
# A row seen more often than both of these is a common case, such as an empty text, and not a copy.
# New data will hold it too, so every network should learn from it.
COMMON_COUNT = 50
COMMON_FRACTION = 0.01
LARGEST_PERSON = 0.1  # as a fraction of the rows: half a fold
FALSE_OVERLAP = 1e-4  # the chance that new rows are taken for training rows


def row_keys(matrix: Matrix) -> Hashes:
    """A hash of each row. Equal rows get equal keys, in any matrix from the same encoder."""
    rows = matrix if isinstance(matrix, Rows) else Rows(matrix)
    data, n_columns = rows.data, rows.shape[1]
    multipliers = np.random.PCG64(0).random_raw(n_columns) | np.uint64(1)
    is_sparse = sparse.issparse(data)
    per_row = data.nnz // max(data.shape[0], 1) if is_sparse else n_columns
    block_rows = max(1, BLOCK_VALUES // max(per_row, 1))
    keys = np.empty(data.shape[0], np.uint64)
    for start in range(0, len(keys), block_rows):
        block = data[start : start + block_rows]
        if is_sparse:
            totals = np.zeros(block.nnz + 1, np.uint64)
            np.cumsum(_bits(block.data) * multipliers[block.indices], out=totals[1:])
            keys[start : start + block_rows] = np.diff(totals[block.indptr])
        else:
            keys[start : start + block_rows] = np.einsum("ij,j->i", _bits(block), multipliers)
    return keys if rows.index is None else keys[rows.index]


def fingerprint(keys: Hashes, n_rows: int | None = None) -> str:
    """The number of rows and one checksum of their keys, in whatever order. No row can be recovered from it."""
    return f"{n_rows or len(keys)}:{hashlib.sha256(np.sort(keys).astype('<u8').data).hexdigest()}"


def sample_fingerprint(X: Array) -> str:
    """The same from a few evenly spaced rows of a matrix, which costs even the shortest fit next to nothing."""
    n_rows = X.shape[0]
    sample = X[np.arange(FINGERPRINTED_ROWS) * n_rows // FINGERPRINTED_ROWS].astype(np.float64)
    return fingerprint(row_keys(sample), n_rows)


def sketch(keys: Hashes) -> Array:
    """A Bloom filter of one bit for each distinct key. Two in three other keys pass it too, so it confirms no row."""
    distinct = np.unique(keys)
    bits = np.zeros(-(-len(distinct) // 8) * 8, bool)
    bits[_places(distinct, len(bits))] = True
    return np.packbits(bits)


def overlap(sketched: Array, keys: Hashes) -> float:
    """About what fraction of the distinct `keys` the sketch was made from, or 0 if chance could explain them."""
    bits = np.unpackbits(sketched)
    passed, by_chance = bits[_places(np.unique(keys), len(bits))], bits.mean()
    if bdtrc(int(passed.sum()) - 1, len(passed), by_chance) > FALSE_OVERLAP:
        return 0.0
    return float((passed.mean() - by_chance) / (1 - by_chance))


def _places(keys: Hashes, n_bits: int) -> Indices:
    # Keys are linear in a row's bits, so those of similar rows must be mixed before they count as independent.
    mixed = (keys ^ (keys >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed >> np.uint64(24)) % np.uint64(n_bits)).astype(np.int64)


def _bits(values: Array) -> Array:
    if values.dtype.kind in "bu":
        return values
    # Adding zero turns -0.0 into 0.0. The shift fills the low bits, which are empty in round numbers.
    bits = (values + values.dtype.type(0)).view(f"u{values.dtype.itemsize}")
    return bits ^ (bits >> (4 * values.dtype.itemsize))  # type: ignore[no-any-return]


def must_repeat(rows: Rows, keys: Hashes, sources: Iterable[Indices]) -> bool:
    """Whether a table has at least twice as many rows as its columns' values have combinations.

    Its repeats are then not copies, and new data will repeat them too. `sources` lists each input column's features.
    """
    distinct = np.unique(keys, return_index=True)[1]
    if 2 * len(distinct) > len(keys):
        return False
    sample, n_combinations = rows.data[np.sort(distinct[:ROWS_SAMPLED])], 1
    for columns in sources:
        n_combinations *= len(np.unique(row_keys(sample[:, columns])))
        if 2 * n_combinations > len(keys):
            return False
    return True


def describe_levels(rows: Rows, keys: Hashes, categories: Iterable[Indices]) -> bool:
    """Whether the other columns only describe one category's levels, as a product's department does.

    New data will repeat such rows too. Copies of a whole table would each occur equally often, or only a few times.
    """
    _, distinct, counts = np.unique(keys, return_index=True, return_counts=True)
    if ROWS_PER_LEVEL * len(distinct) > len(keys) or not np.ptp(counts):
        return False
    sample = rows.data[np.sort(distinct[:ROWS_SAMPLED])]
    # Rare levels share one code, so a few rows may differ in the other columns alone.
    return any(len(np.unique(row_keys(sample[:, columns]))) >= 0.9 * sample.shape[0] for columns in categories)


def related_rows(keys: Hashes, groups: Indices | None) -> Indices:
    """Number the rows from 0 so that copies share a number, as do rows that `groups` or a chain of both connects."""
    n_rows = len(keys)
    _, first, inverse, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    common = counts[inverse] > max(COMMON_COUNT, COMMON_FRACTION * n_rows)
    related = np.where(common, np.arange(n_rows), first[inverse])
    if groups is not None:
        size = n_rows + int(groups.max()) + 1
        links = sparse.coo_array((np.ones(n_rows, bool), (related, n_rows + groups)), shape=(size, size))
        related = connected_components(links, directed=False)[1][related]
    return np.unique(related, return_inverse=True)[1]


def same_people(people: list[Indices], keys: Hashes) -> Indices | None:
    """Number the rows so that those with a number from 0 in common, in any of `people`, share one. So do copies.

    Placeholders and common names would chain strangers together, so the commonest values are passed over until no
    group is too large, and likewise the copies. Returns None if no person then has two rows.
    """
    n_rows, columns = len(keys), np.array(people)
    counts = np.array([np.bincount(codes + 1)[codes + 1] * (codes >= 0) for codes in people])
    most = largest = max(LARGEST_PERSON * n_rows, 2)
    while (linked := (counts > 1) & (counts <= most)).any():
        column, rows = np.nonzero(linked)
        ends, size = (rows, (column + 1) * n_rows + columns[linked]), (len(people) + 1) * n_rows
        links = sparse.coo_array((np.ones(len(rows), bool), ends), shape=(size, size))
        groups: Indices = np.unique(connected_components(links, directed=False)[1][:n_rows], return_inverse=True)[1]
        for found in (related_rows(keys, groups), groups):
            if np.bincount(found).max() <= largest:
                return found
        most = 2 * counts[linked].max() // 3
    return None
