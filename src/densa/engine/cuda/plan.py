"""Every choice that depends on a network's shape: its layout, its kernel, its team, and what stays in shared memory."""

from ctypes import sizeof
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from densa._util.types import Array
from densa.engine.cuda.intrinsics import THREADS
from densa.engine.cuda.job import LAYERS_AT, SCRATCH_REALS, TOTALS_BYTES, Layer
from densa.engine.history import N_COLUMNS
from densa.engine.network import Weights

PANEL_ROWS = 64
MOST_BLOCKS = min(64, THREADS)  # in a team
USUAL_BLOCKS = 16  # about what each of an ensemble's networks gets
MOST_SHIFT = 4
# These are reasoned from the sizes and latencies of an H100, not measured.
WIDE_PARAMETERS = 2**19  # beyond this, a step's products fill the card, and cuBLAS forms them faster
SOLO_WORK = 2**20  # multiply-adds in a step, below which a team's meetings cost more than it saves
BLOCK_WORK = 2**18  # what each block of a team should have
UPDATE_WORK = 16  # per parameter
ENTRY_WORK = 64  # per entry of a CSR row and unit of the first layer


class Matrix(NamedTuple):
    """On the card: row-major as stored, with rows `stride` elements apart."""

    address: int
    stride: int
    is_transposed: bool = False


class Arrangement(NamedTuple):
    """A block's shared memory, after the header. The first fields are those of `Job`."""

    panel_rows: int
    n_resident: int
    scratch_at: int
    norms_at: int
    panel_at: int
    resident_at: int
    n_bytes: int


def pad(count: int, multiple: int = 4) -> int:
    return -(-count // multiple) * multiple


class Plan:
    """`row_entries` is the mean length of a CSR row, or None for dense data."""

    def __init__(
        self, widths: tuple[int, ...], itemsize: int, batch_size: int, row_entries: int | None, shared_bytes: int
    ) -> None:
        self.itemsize, self.batch_size, self.is_sparse = itemsize, batch_size, row_entries is not None
        self._shared_bytes = shared_bytes
        self.layers: list[Layer] = []
        self.n_parameters, self.record_size = 0, 0 if self.is_sparse else pad(widths[0] + 1)
        for fan_in, width in pairwise(widths):
            self._add_layer(fan_in, width)
        self.line_at = LAYERS_AT + len(self.layers) * sizeof(Layer)
        self.line_size = N_COLUMNS + 2 * len(self.layers)
        self.header_bytes = pad(self.line_at + 8 * self.line_size, 16)
        self.scratch_bytes = TOTALS_BYTES + SCRATCH_REALS * itemsize
        # With an odd number of quads from one record to the next, eight neighbours lie in different banks.
        self.record_stride = self.record_size | 4
        self._panel_at = self.header_bytes + self.scratch_bytes + 16 * len(self.layers) * THREADS
        self.most_panel_rows = min(PANEL_ROWS, (shared_bytes - self._panel_at) // (self.record_stride * itemsize) & -4)
        self.is_wide = self.most_panel_rows < 4 or (self.n_parameters > WIDE_PARAMETERS and not self.is_sparse)
        if self.is_wide:
            self.record_stride = pad(self.record_size + max(layer.stride for layer in self.layers), 32)
        self.most_blocks = self._count_blocks(row_entries or 0)
        self._split_products(row_entries or 0)

    def _add_layer(self, fan_in: int, width: int) -> None:
        layer = Layer(fan_in, width, pad(fan_in + 1), pad(width), weights_at=self.n_parameters)
        layer.inputs_at = self.layers[-1].outputs_at if self.layers else 0
        layer.outputs_at, layer.deltas_at = self.record_size, self.record_size + pad(width + 1)
        self.record_size = layer.deltas_at + layer.stride
        self.n_parameters += layer.depth * layer.stride
        self.layers.append(layer)

    def _count_blocks(self, row_entries: int) -> int:
        """The largest team that the network has work for."""
        first = self.layers[0]
        size = first.depth * first.stride
        work = (self.n_parameters - size) * (3 * self.batch_size + UPDATE_WORK) + size * UPDATE_WORK
        work += self.batch_size * (row_entries * first.stride * ENTRY_WORK if self.is_sparse else 2 * size)
        return 1 if work < SOLO_WORK else min(MOST_BLOCKS, work // BLOCK_WORK)

    def _split_products(self, row_entries: int) -> None:
        """Split each product's depth so that all the threads are busy even in a large team."""
        n_groups = pad(min(PANEL_ROWS, -(-self.batch_size // min(self.most_blocks, USUAL_BLOCKS)))) // 4

        def shift(n_columns: int, depth: int) -> int:
            n_parts = min(THREADS // (n_groups * n_columns // 4), depth // 8)
            return min(MOST_SHIFT, max(n_parts, 1).bit_length() - 1)

        for layer in self.layers:
            is_sparse = self.is_sparse and layer is self.layers[0]
            layer.forward_shift = shift(layer.stride, 4 * row_entries if is_sparse else layer.depth)
            layer.backward_shift = shift(pad(layer.fan_in), layer.stride)

    def arrange(self, n_blocks: int, n_vectors: int) -> Arrangement:
        """A lone block also holds as many of the `n_vectors` vectors as fit."""
        panel_rows = min(self.most_panel_rows, pad(-(-self.batch_size // n_blocks)))
        resident_at = self._panel_at + panel_rows * self.record_stride * self.itemsize
        vector_bytes = self.n_parameters * self.itemsize
        n_resident = min(n_vectors, (self._shared_bytes - resident_at) // vector_bytes) if n_blocks == 1 else 0
        norms_at, end = self.header_bytes + self.scratch_bytes, resident_at + n_resident * vector_bytes
        return Arrangement(panel_rows, n_resident, self.header_bytes, norms_at, self._panel_at, resident_at, end)

    def unflatten(self, flat: Array) -> Weights:
        """Views of a flat vector of parameters, in the caller's shapes."""
        weights = Weights([], [])
        for layer in self.layers:
            matrix = flat[layer.weights_at : layer.weights_at + layer.depth * layer.stride].reshape(layer.depth, -1)
            weights.coefs.append(matrix[: layer.fan_in, : layer.width])
            weights.intercepts.append(matrix[layer.fan_in, : layer.width])
        return weights


plan_for = lru_cache(maxsize=256)(Plan)


def deal_blocks(wishes: list[int], n_processors: int) -> list[int]:
    """A team for each network, in proportion to its wish. Teams have one block each unless all can run at once."""
    spare, wanted = max(0, n_processors - len(wishes)), sum(wishes) - len(wishes)
    return [1 + (wish - 1) * min(spare, wanted) // max(wanted, 1) for wish in wishes]
