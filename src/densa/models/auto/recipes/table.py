"""For tables: after Holzmüller et al., "Better by Default" (2024), with smaller networks and more of them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from densa._util.types import Array, Floats, Hashes, Indices, State
from densa.encoding.base import Encoder, Matrix
from densa.encoding.table import TableEncoder
from densa.encoding.table.columns import BEND, Date, Scaled
from densa.encoding.table.large_arrays import is_large
from densa.engine.rows import Rows
from densa.io.dataset import Inputs
from densa.models.auto.options import Options
from densa.models.auto.recipes.base import DataSummary, KindRecipe, adam, clamp, count_work, lazy_adam
from densa.models.duplicates import must_repeat
from densa.models.matrices import take_columns
from densa.models.plan import MemberRecipe
from densa.models.targets import Targets

# Bins need rows to place their edges, and multiply the columns.
MANY_BINS, MIN_ROWS_FOR_MANY_BINS, MAX_COLUMNS_FOR_MANY_BINS = 16, 300, 40
FEW_BINS, MIN_ROWS_FOR_BINS, MAX_COLUMNS_FOR_BINS = 8, 100, 150
MAX_BINNED_CELLS = 10**8

WIDTH, LARGE_TABLE_ROWS = 128, 50_000  # a large table, or one with more outputs than units, gets twice the width
MIN_WIDTH, MIN_EPOCHS_BEFORE_NARROWING = 64, 4  # a narrow network that sees its rows beats a wide one cut short

# A network runs `USUAL_EPOCHS`: fewer where it would see over `MAX_ROWS_SEEN`, and more where it would lack steps.
USUAL_EPOCHS, MAX_ROWS_SEEN, MIN_STEPS = 38, 6e6, 1_550
MIN_EPOCHS, MAX_EPOCHS = 6, 80
SPARSE_ROWS_SEEN, MAX_SPARSE_EPOCHS = 300_000, 40

# More rows need less regularisation: it is whole up to this many, and then falls as this power of the rows.
FULLY_REGULARISED_ROWS, REGULARISATION_POWER = 20_000, 0.7
WEIGHT_DECAY, TINY_TABLE_ROWS = 0.2, 400  # below that many rows, the decay grows as 1 / rows
SMOOTH_DROPOUT, SHARP_DROPOUT = 0.1, 0.15
SMOOTH_RATE, SHARP_RATE = 1.024, 1.536  # over the width
SMOOTH_GAIN = 1.7  # on the inputs, since Mish is nearly linear around 0
# Smoothing regularises, but puts a floor under every probability, which calibration must take away again. So the floor
# stays below this fraction of the rarest class's frequency, and a table with a rare class gets none.
LABEL_SMOOTHING, FLOOR_FRACTION = 0.1, 0.35
MIN_ROWS_FOR_PILOT = 60
# With few events, deep networks and dropout level off among the riskiest rows, and one narrow, smooth layer doesn't.
FEW_EVENTS, FEW_EVENTS_EPOCHS = 1_000, 16


class TableRecipe(KindRecipe):
    work_budget = 1.2e12
    has_columns = True

    def encoder_options(self, X: Inputs, targets: Targets, options: Options) -> State:
        (n_rows, n_columns), plain = np.shape(X), options.plain
        bins = MANY_BINS if n_rows >= MIN_ROWS_FOR_MANY_BINS and n_columns <= MAX_COLUMNS_FOR_MANY_BINS else FEW_BINS
        is_too_large = n_columns > MAX_COLUMNS_FOR_BINS or n_rows * n_columns * bins > MAX_BINNED_CELLS
        has_bins = not (plain or n_rows < MIN_ROWS_FOR_BINS or is_too_large)
        is_standard = plain or (options.recipe == 1 and is_large(X))
        chosen = {"scale": "standard" if is_standard else "robust", "bins": bins if has_bins else 0, "plain": plain}
        return chosen if plain or options.recipe == 1 else chosen | {"tails": "log"}

    def members(self, data: DataSummary, affordable: float) -> list[MemberRecipe]:
        if not data.is_sparse:
            return dense_members(data, affordable)
        epochs = clamp(SPARSE_ROWS_SEEN / data.n_rows, MIN_EPOCHS, MAX_SPARSE_EPOCHS)
        return [MemberRecipe(lazy_adam(data, (MIN_WIDTH, MIN_WIDTH), epochs))]

    def encode(self, encoder: Encoder, X: Inputs, strata: Array, training: Callable[[], Indices] | None) -> Matrix:
        # Picking rows would copy a memory-mapped file.
        return super().encode(encoder, X, strata, None if isinstance(X, np.memmap) else training)

    def sources(self, encoder: Encoder, rows: Rows) -> tuple[int, ...]:
        assert isinstance(encoder, TableEncoder)
        if rows.is_sparse or not encoder.bins:
            return () if rows.is_sparse else tuple(range(rows.shape[1]))
        numbers = {f.source: column for column, f in enumerate(encoder.features) if f.role == "value"}
        return tuple(numbers[f.source] if f.role == "bin" else column for column, f in enumerate(encoder.features))

    def trend_columns(self, encoder: Encoder) -> tuple[Indices | None, float]:
        assert isinstance(encoder, TableEncoder)
        # The scaled columns come first in the matrix. One without a reach would carry a wild value into a prediction.
        scaled = [column for column in encoder.columns if isinstance(column, Scaled)]
        found = np.flatnonzero([bool(column.reach) and not column.clip for column in scaled])
        return found if len(found) else None, BEND * any(column.log_tails for column in scaled)

    def dates(self, encoder: Encoder, rows: Rows) -> tuple[str, Floats] | None:
        assert isinstance(encoder, TableEncoder)
        found = [
            (column.name, take_columns(rows, encoder.groups[column.name][:1]).toarray()[:, 0].astype(np.float64))
            for column in encoder.columns
            if isinstance(column, Date)
        ]
        return max(found, key=lambda pair: len(np.unique(pair[1])), default=None)

    def must_repeat(self, encoder: Encoder, rows: Rows, keys: Hashes) -> bool:
        assert isinstance(encoder, TableEncoder)
        return must_repeat(rows, keys, encoder.groups.values())


def dense_members(data: DataSummary, affordable: float) -> list[MemberRecipe]:
    """The widest networks that `affordable` allows a few epochs of."""
    width = 2 * WIDTH if data.n_rows > LARGE_TABLE_ROWS or data.n_outputs > WIDTH else WIDTH
    while True:
        members = _members(data, width)
        epoch_work = count_work(data, members[-1]) / members[-1].settings["max_iter"]
        if MIN_EPOCHS_BEFORE_NARROWING * epoch_work <= affordable or width <= max(MIN_WIDTH, data.n_outputs):
            return members
        width //= 2


def _members(data: DataSummary, width: int) -> list[MemberRecipe]:
    """A deep, smooth network on the numbers, and a shallower ReLU one on their bins too.

    They win on different tables, and their mistakes differ enough for the mean to beat both.
    """
    n_rows, batch_size = data.n_rows, _batch_size(data.n_rows)
    strength = min(1.0, (FULLY_REGULARISED_ROWS / n_rows) ** REGULARISATION_POWER)
    epochs = max(min(USUAL_EPOCHS, MAX_ROWS_SEEN / n_rows), MIN_STEPS * batch_size / n_rows)
    decay = min(WEIGHT_DECAY * TINY_TABLE_ROWS / n_rows, 1.0) if n_rows < TINY_TABLE_ROWS else WEIGHT_DECAY * strength
    shared = adam(batch_size=batch_size, max_iter=clamp(epochs, MIN_EPOCHS, MAX_EPOCHS), weight_decay=round(decay, 3))
    if data.is_classification:
        shared["label_smoothing"] = round(min(LABEL_SMOOTHING, _most_smoothing(data)), 3)

    def network(depth: int, activation: str, rate: float, dropout: float) -> State:
        return shared | {
            "hidden_layer_sizes": (width,) * depth,
            "activation": activation,
            "learning_rate_init": round(rate / width, 4),
            "dropout": round(dropout * strength, 3),
        }

    sources = data.sources if data.sources and n_rows >= MIN_ROWS_FOR_PILOT else None
    numbers = tuple(column for column, source in enumerate(data.sources) if column == source)
    has_bins = len(numbers) < len(data.sources)
    smooth = MemberRecipe(
        network(3, "mish", SMOOTH_RATE, SMOOTH_DROPOUT),
        columns=numbers if has_bins else None,
        sources=sources and tuple(range(len(numbers))),
        gain=SMOOTH_GAIN,
    )
    sharp = MemberRecipe(network(2, "relu", SHARP_RATE, SHARP_DROPOUT), sources=sources)
    if data.recipe > 1 and data.has_rare_class and data.n_outputs == 1 and n_rows * min(data.frequencies) < FEW_EVENTS:
        epochs = max(FEW_EVENTS_EPOCHS, shared["max_iter"] * FEW_EVENTS_EPOCHS // USUAL_EPOCHS)
        shallow = {"hidden_layer_sizes": (MIN_WIDTH,), "activation": "mish", "dropout": 0.0, "max_iter": epochs}
        smooth, sharp = (replace(member, settings=member.settings | shallow) for member in (smooth, sharp))
    return [smooth, sharp] if has_bins else [sharp, smooth]


def _most_smoothing(data: DataSummary) -> float:
    if data.recipe == 1:
        return 2 * FLOOR_FRACTION * (1 - max(data.frequencies))
    return 0.0 if data.has_rare_class else FLOOR_FRACTION * data.evenness


def pilot_settings(n_rows: int) -> State:
    """A small, brief network, whose gradients show which columns matter."""
    return adam(
        hidden_layer_sizes=(MIN_WIDTH, MIN_WIDTH),
        learning_rate_init=0.01,
        batch_size=_batch_size(n_rows),
        max_iter=12,
        dropout=SHARP_DROPOUT,
        weight_decay=WEIGHT_DECAY,
        early_stopping=False,
    )


def _batch_size(n_rows: int) -> int:
    """The power of two nearest to 1.5 sqrt(rows), so that steps and their sizes grow alike."""
    return clamp(2 ** round(math.log2(math.sqrt(n_rows) * 1.5)), 16, 512)
