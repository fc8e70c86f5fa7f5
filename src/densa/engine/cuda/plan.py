"""Every choice that depends on a network's shape: its layout, its kernel, its team, and what stays in shared memory."""

from ctypes import sizeof
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from densa._util.types import Array
from densa.engine.cuda.intrinsics import THREADS
from densa.engine.cuda.job import LAYERS_AT, SCRATCH_REALS, Layer
from densa.engine.cuda.passes import MOST_PARTS
from densa.engine.cuda.team import N_GROUPS, NORMS
from densa.engine.history import N_COLUMNS
from densa.engine.network import Weights

# These are estimates, guided by profiles of a few shapes on an H100.
PANEL_ROWS = 64
MOST_BLOCKS = 64  # in a team
USUAL_BLOCKS = 16  # about what each of an ensemble's networks gets
LEAST_SPAN = 4  # quads of a product's depth, below which adding up the parts costs more than they save
WIDE_PARAMETERS = 2**19  # beyond this, a step's products fill the device, and cuBLAS forms them faster
SOLO_WORK = 2**20  # multiply-adds in a step, below which a team's meetings cost more than it saves
BLOCK_WORK = 2**18  # what each block of a team should have
UPDATE_WORK = 16  # per parameter
ENTRY_WORK = 64  # per entry of a CSR row and unit of the first layer


class Capacity(NamedTuple):
    """What a device has room for."""

    n_processors: int
    shared_bytes: int  # for one block
    cache_bytes: int  # of the L2 cache


class Arrangement(NamedTuple):
    """A block's shared memory, after the scratch. All but the last are fields of `Job`."""

    panel_rows: int
    weights_at: int
    moments_at: int
    window: int
    n_bytes: int


def pad(count: int, multiple: int = 4) -> int:
    return -(-count // multiple) * multiple


class Plan:
    """`row_entries` is the mean length of a CSR row, or None for dense data.

    Attributes
    ----------
    most_blocks : the largest team that the network has work for
    least_blocks : its team when the device is crowded
    """

    def __init__(
        self, widths: tuple[int, ...], n_targets: int, n_moments: int, itemsize: int, batch_size: int,
        row_entries: int | None, capacity: Capacity,
    ) -> None:  # fmt: skip
        self.n_targets, self.n_moments, self.itemsize, self.batch_size = n_targets, n_moments, itemsize, batch_size
        self.is_sparse, self._capacity = row_entries is not None, capacity
        self.layers: list[Layer] = []
        self.n_parameters, self.record_size = 0, 0 if self.is_sparse else pad(widths[0] + 1)
        is_large = sum((fan_in + 1) * width for fan_in, width in pairwise(widths)) > WIDE_PARAMETERS
        for fan_in, width in pairwise(widths):
            # With an odd number of quads in a row, neighbouring bands of the weights start in different banks.
            is_plain = not self.layers if self.is_sparse else is_large
            self._add_layer(fan_in, width, pad(width) if is_plain else pad(width) | 4)
        self.dense_at = self.is_sparse * self.layers[0].depth * self.layers[0].stride
        self.targets_at = self.record_size
        self.record_size += pad(1 + n_targets)
        # With an odd number of quads from one record to the next, eight neighbours lie in different banks.
        self.record_stride = self.record_size | 4

        self.line_at = LAYERS_AT + len(self.layers) * sizeof(Layer)
        self.line_size, self.n_tables = N_COLUMNS + 2 * len(self.layers), NORMS + len(self.layers)
        self.header_bytes = self.terms_at = pad(self.line_at + 8 * self.line_size, 16)
        self.scratch_at = self.terms_at + 32 * N_GROUPS * self.n_tables
        self.panel_at = self.scratch_at + SCRATCH_REALS * itemsize
        n_rows = (capacity.shared_bytes - self.panel_at) // (self.record_stride * itemsize)
        self._most_panel_rows = min(PANEL_ROWS, n_rows & -4)
        self.is_wide = self._most_panel_rows < 4 or (is_large and not self.is_sparse)
        if self.is_wide:
            self.record_stride = pad(self.record_size + max(layer.stride for layer in self.layers), 32)
            self.least_blocks = self.most_blocks = capacity.n_processors
        else:
            self.most_blocks = self._count_useful_blocks(row_entries or 0)
            self.least_blocks = self._count_needed_blocks()
            self._split_products(row_entries or 0)

    def _add_layer(self, fan_in: int, width: int, stride: int) -> None:
        layer = Layer(fan_in, width, pad(fan_in + 1), pad(width) // 4, stride, weights_at=self.n_parameters)
        layer.inputs_at = self.layers[-1].outputs_at if self.layers else 0
        layer.outputs_at, layer.deltas_at = self.record_size, self.record_size + pad(width + 1)
        self.record_size = layer.deltas_at + pad(width)
        self.n_parameters += layer.depth * layer.stride
        self.layers.append(layer)

    def _count_useful_blocks(self, row_entries: int) -> int:
        first = self.layers[0]
        size = first.depth * first.stride
        work = (self.n_parameters - size) * (3 * self.batch_size + UPDATE_WORK) + size * UPDATE_WORK
        work += self.batch_size * (row_entries * first.stride * ENTRY_WORK if self.is_sparse else 2 * size)
        # Two launches may each have a team that is only partly started, and one of them must be able to complete.
        return 1 if work < SOLO_WORK else min(MOST_BLOCKS, work // BLOCK_WORK, (self._capacity.n_processors + 1) // 2)

    def _count_needed_blocks(self) -> int:
        """The smallest team whose state outside shared memory stays in the cache, on a device full of such teams."""
        n_useful, (n_processors, _, cache_bytes) = min(self.most_blocks, pad(self.batch_size) // 4), self._capacity
        for n_blocks in (1 << power for power in range(n_useful.bit_length())):
            shared = self.arrange(n_blocks)
            n_vectors = (not shared.weights_at) + self.n_moments * (not shared.moments_at)
            if n_vectors * self.n_parameters * self.itemsize * (n_processors // n_blocks) <= cache_bytes // 2:
                return n_blocks
        return 1

    def _split_products(self, row_entries: int) -> None:
        """Split each product's depth so that all the threads are busy even in a large team."""
        n_blocks = min(self.most_blocks, USUAL_BLOCKS)
        n_tile_rows = self.arrange(n_blocks).panel_rows // 4

        def split(n_columns: int, depth: int) -> tuple[int, int, int]:
            n_tiles = pad(n_tile_rows * pad(n_columns, 8) // 4)
            n_parts = max(1, min(MOST_PARTS, THREADS >> (n_tiles - 1).bit_length(), -(-depth // 4 // LEAST_SPAN)))
            span = -(-depth // 4 // n_parts)
            n_parts = -(-depth // 4 // span)
            slots = (THREADS // n_parts).bit_length() - 1
            return n_parts, span, min(slots, (max(n_tiles, THREADS // 4) - 1).bit_length())

        for layer in self.layers:
            depth = 4 * row_entries if self.is_sparse and layer is self.layers[0] else layer.depth
            layer.forward_parts, layer.forward_span, layer.forward_slots = split(layer.width, depth)
            layer.backward_parts, layer.backward_span, layer.backward_slots = split(layer.fan_in, pad(layer.width))

    def arrange(self, n_blocks: int) -> Arrangement:
        """After the panel come a lone block's weights, and the moments of the block's partition, if they fit."""
        if self.is_wide:
            return Arrangement(pad(self.batch_size), 0, 0, 0, self.panel_at)
        n_panels = pad(-(-self.batch_size // self._most_panel_rows), n_blocks)
        panel_rows = pad(-(-self.batch_size // n_panels))
        end, weights_at, moments_at = self.panel_at + panel_rows * self.record_stride * self.itemsize, 0, 0
        room = 0 if self.is_sparse else self._capacity.shared_bytes
        if n_blocks == 1 and end + self.n_parameters * self.itemsize <= room:
            weights_at, end = end, end + self.n_parameters * self.itemsize
        # A partition's last band may reach past it.
        window = pad(-(-self.n_parameters // n_blocks)) + 4 * max(layer.stride for layer in self.layers)
        if end + self.n_moments * window * self.itemsize <= room:
            moments_at, end = end, end + self.n_moments * window * self.itemsize
        return Arrangement(panel_rows, weights_at, moments_at, window, end)

    def unflatten(self, flat: Array) -> Weights:
        """Views of a flat vector of parameters, in the caller's shapes."""
        weights = Weights([], [])
        for layer in self.layers:
            matrix = flat[layer.weights_at : layer.weights_at + layer.depth * layer.stride].reshape(layer.depth, -1)
            weights.coefs.append(matrix[: layer.fan_in, : layer.width])
            weights.intercepts.append(matrix[layer.fan_in, : layer.width])
        return weights


plan_for = lru_cache(maxsize=256)(Plan)
