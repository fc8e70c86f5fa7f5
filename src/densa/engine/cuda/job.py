"""The header that describes one network's job to the kernels: a `Job`, and the structures that follow it.

All that the network computes for one row of data sits side by side in a *record*: the inputs, then each layer's outputs
and deltas. Inputs and outputs are followed by a 1, and a layer's biases are one more row of its weights, so no product
treats them apart. Every part is padded with zeros to whole quads.
"""

from ctypes import sizeof

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda.intrinsics import FAN, THREADS, device
from densa.engine.jit.structs import Bytes, Doubles, Indices, Ints, Reals, Struct
from densa.engine.maths.control import Control
from densa.engine.maths.totals import RunningTotals

IDLE, LEARN, EVALUATE = range(3)  # phases


class Source(Struct):
    """Rows to read. Position p is row `index[p]` of the data, and row p of the targets and weights."""

    n_rows: int
    index: Indices  # null: position p is row p
    reals: Reals  # dense rows, laid out as a record's inputs; null if they are bytes or CSR
    bytes: Bytes
    scale: Reals  # per column; null, like `shift`, if the data is taken as it is
    shift: Reals
    row_starts: Ints  # null unless the data is CSR
    columns: Indices
    values: Reals
    targets: Reals
    weights: Reals  # null: all 1
    miss_weights: Reals
    best_score: float


class Layer(Struct):
    fan_in: int
    width: int
    depth: int  # the rows of the weights: `fan_in`, the biases and the padding
    stride: int  # `width` with its padding
    activation: int
    weights_at: int  # in a vector of parameters
    inputs_at: int  # in a record
    outputs_at: int
    deltas_at: int  # the activation's slopes after the forward pass, and dloss/dz after the backward pass
    forward_shift: int  # 2^this threads share each sum of the forward product
    backward_shift: int


class Job(Struct):
    loss: int
    loss_scale: float
    epsilon: float  # of the dtype
    n_layers: int
    is_sparse: int

    # Parameters: flat vectors of one layout, one after another. The weights come first, and then the moments.
    n_parameters: int
    n_moments: int
    vectors: Reals
    n_resident: int  # how many of them stay in shared memory for the length of a launch
    best_parameters: Reals  # null unless validation rows are monitored
    gradients: Reals  # only where cuBLAS forms them

    # Rows.
    batch_size: int
    record_size: int
    record_stride: int
    panel_rows: int  # how many records a block holds in shared memory
    kept: Reals  # the whole batch's records; null if they are just one block's panel
    order: Indices  # null: rows are taken as they come
    shuffled_order: Indices  # `order`, unless one batch is all the rows and their order doesn't matter
    rng_state: Ints  # null: no shuffling
    shuffled: int  # whether this epoch has been

    # The first layer's gradient for CSR data, in fixed point, and the columns that the batch touches.
    lazy: int
    largest_input: float
    column_sums: Ints
    column_flags: Indices
    column_list: Indices
    n_listed: Indices

    # What is to be done next: `count` rows from position `first`.
    phase: int
    first: int
    count: int
    is_late: int
    is_best: int
    finished: int

    # This launch. The logs start at its first epoch and its first step.
    pause_epoch: int
    pause_step: int
    first_epoch: int
    first_step: int
    epoch_log: Doubles
    step_log: Doubles
    line_at: int  # the bytes from the header's start to the line of the log for the current epoch
    deadline: int  # in nanoseconds: from the launch's start as the host writes it, and then by the card's clock

    # The team of blocks.
    n_blocks: int
    rank: int
    n_meetings: int
    arrivals: Ints
    team_sums: Doubles

    # Shared memory, in bytes from its start.
    scratch_at: int
    norms_at: int
    panel_at: int
    resident_at: int


CONTROL_AT = sizeof(Job)
TALLIES_AT = CONTROL_AT + sizeof(Control)
SOURCES_AT = TALLIES_AT + 2 * sizeof(RunningTotals)
LAYERS_AT = SOURCES_AT + 2 * sizeof(Source)
TOTALS_BYTES = 8 * 4 * (FAN + 1)  # the start of the scratch, which only `team.block_totals` uses
SCRATCH_REALS = 16 * THREADS  # the rest: a tile for each thread

control_of = gpu.struct_after(Control, CONTROL_AT)
epoch_of, batch_of = (
    gpu.struct_after(RunningTotals, TALLIES_AT),
    gpu.struct_after(RunningTotals, TALLIES_AT + sizeof(RunningTotals)),
)
training_of, validation_of = gpu.struct_after(Source, SOURCES_AT), gpu.struct_after(Source, SOURCES_AT + sizeof(Source))
layers_of = gpu.struct_after(Layer, LAYERS_AT)
shared_reals, shared_doubles = gpu.shared_pointer("real"), gpu.shared_pointer("float64")
shared_words, shared_indices = gpu.shared_pointer("int64"), gpu.shared_pointer("int32")


@device
def vector(job: Job, number: int) -> Reals:
    """The weights (0) or a moment (1, 2), wherever this launch keeps them."""
    start = shared_reals(job, job.resident_at) if number < job.n_resident else job.vectors
    return start + number * job.n_parameters


@device
def source_of(job: Job) -> Source:
    return training_of(job)[0 if job.phase == LEARN else 1]  # type: ignore[no-any-return]


@device
def position_of(job: Job, row: int) -> int:
    """Where the phase's row number `row` is in its source."""
    return job.order[job.first + row] if job.phase == LEARN and gpu.present(job.order) else job.first + row


@device
def data_row(job: Job, row: int) -> int:
    index, position = source_of(job).index, position_of(job, row)
    return index[position] if gpu.present(index) else position
