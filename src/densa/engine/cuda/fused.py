"""Whole epochs of many networks in one launch. Each network has a team of one or more blocks.

A step has two phases, with a meeting of the team after each: the blocks share the batch's rows and take them through
all the layers, and then they share the parameters and update them.
"""

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda import sparse
from densa.engine.cuda.elements import write_ones
from densa.engine.cuda.intrinsics import THREADS, device
from densa.engine.cuda.job import IDLE, LEARN, Job, layers_of, shared_doubles, shared_reals, shared_words, vector
from densa.engine.cuda.passes import pass_panel
from densa.engine.cuda.shuffling import shuffle
from densa.engine.cuda.steering import add_norms, add_rows, choose_work, end_epoch, end_step
from densa.engine.cuda.team import Totals, meet, team_totals
from densa.engine.cuda.updating import copy_reals, count_tiles, update_layer, update_sparse_layer
from densa.engine.jit.structs import Ints

ENTRY_WORDS = 3  # for each block in the launch's table: the header's address, its size in words, and the block's rank

_shared_job = gpu.shared_struct(Job)


@device
def _open(job: Job, entry: Ints) -> None:
    """Bring the header, and the vectors that fit, into shared memory."""
    thread, header = gpu.thread(), gpu.words_at(entry[0])
    for i in range(thread, entry[1], THREADS):
        shared_words(job, 0)[i] = header[i]
    gpu.sync()
    if thread == 0:
        job.rank, job.deadline = entry[2], gpu.nanoseconds() + job.deadline
    for i in range(2 * job.n_layers):
        shared_doubles(job, job.norms_at)[i * THREADS + thread] = 0.0
    write_ones(job, shared_reals(job, job.panel_at), job.panel_rows, thread, THREADS)
    copy_reals(shared_reals(job, job.resident_at), job.vectors, job.n_resident * job.n_parameters, thread, THREADS)


@device
def _close(job: Job, entry: Ints) -> None:
    thread, header = gpu.thread(), gpu.words_at(entry[0])
    copy_reals(job.vectors, shared_reals(job, job.resident_at), job.n_resident * job.n_parameters, thread, THREADS)
    if job.rank == 0:
        for i in range(thread, entry[1], THREADS):
            header[i] = shared_words(job, 0)[i]


@device
def _pass_rows(job: Job) -> Totals:
    """This block's share of the phase's rows. Returns this thread's loss, misses, weight and `sparse.delta_size`."""
    panel, stride, n_quads = shared_reals(job, job.panel_at), job.record_stride, job.record_size >> 2
    share = (gpu.divide(job.count + job.n_blocks - 1, job.n_blocks)[0] + 3) & -4
    offset, end = job.rank * share, min((job.rank + 1) * share, job.count)
    loss = misses = weight = size = 0.0
    while offset < end:
        n_rows = min(job.panel_rows, end - offset)
        sums = pass_panel(job, panel, offset, n_rows)
        loss, misses, weight = loss + sums[0], misses + sums[1], weight + sums[2]
        if job.phase == LEARN and job.is_sparse:
            size += sparse.delta_size(job, panel, n_rows)
        if job.phase == LEARN and gpu.present(job.kept):
            kept = job.kept + offset * stride
            for item in range(gpu.thread(), ((n_rows + 3) & -4) * n_quads, THREADS):
                row, quad = gpu.divide(item, n_quads)
                gpu.store(kept + (row * stride + 4 * quad), gpu.load_quad(panel + (row * stride + 4 * quad)))
            gpu.sync()
        offset += n_rows
    return loss, misses, weight, size


@device
def _update(job: Job, per_row: float, delta_size: float) -> float:
    """This thread's share of the update. Returns its sum w^2, and keeps its sums for each layer's norms."""
    records = job.kept if gpu.present(job.kept) else shared_reals(job, job.panel_at)
    worker, n_workers, total = job.rank * THREADS + gpu.thread(), job.n_blocks * THREADS, 0.0
    for number in range(job.n_layers):
        if number == 0 and job.is_sparse:
            unit = sparse.unit_for(job, delta_size)
            sparse.add_gradient(job, records, unit, worker, n_workers)
            meet(job)
            squares, gradient_squares = update_sparse_layer(job, unit, per_row, worker, n_workers)
        else:
            squares, gradient_squares = update_layer(job, number, records, per_row, worker, n_workers)
            # The next layer starts with the threads that this one left idle.
            worker -= gpu.divide(count_tiles(layers_of(job)[number]), n_workers)[1]
            worker += n_workers if worker < 0 else 0
        norms = shared_doubles(job, job.norms_at) + (2 * number * THREADS + gpu.thread())
        norms[0] += squares * job.count
        norms[THREADS] += gradient_squares * job.count
        total += squares
    return total


@device
def _collect_norms(job: Job) -> None:
    for number in range(job.n_layers):
        norms = shared_doubles(job, job.norms_at) + (2 * number * THREADS + gpu.thread())
        sums = team_totals(job, norms[0], norms[THREADS], 0.0, 0.0)
        norms[0] = norms[THREADS] = 0.0
        if gpu.thread() == 0:
            add_norms(job, number, sums[0], sums[1])
    gpu.sync()


@device
def _learn(job: Job, weight: float, delta_size: float) -> None:
    is_leader = job.rank == 0 and gpu.thread() == 0
    squares = _update(job, 1 / weight, delta_size) if weight != 0 else 0.0
    # Only one thread reads the clock, so that the whole team stops after the same step.
    is_late = is_leader and gpu.nanoseconds() >= job.deadline
    sums = team_totals(job, squares, 1.0 if is_late else 0.0, 0.0, 0.0)
    if is_leader and job.lazy:
        job.n_listed[0] = 0
    if gpu.thread() == 0:
        job.is_late = sums[1] > 0
        end_step(job, sums[0])


@device
def _conclude_epoch(job: Job) -> None:
    _collect_norms(job)
    if gpu.thread() == 0:
        end_epoch(job)
    gpu.sync()
    if job.is_best:
        worker = job.rank * THREADS + gpu.thread()
        copy_reals(job.best_parameters, vector(job, 0), job.n_parameters, worker, job.n_blocks * THREADS)


@device
def _train(table: int, real: float) -> None:
    entry, job = gpu.words_at(table) + ENTRY_WORDS * gpu.block(), _shared_job(real)
    _open(job, entry)
    while True:
        if gpu.thread() == 0:
            choose_work(job)
        gpu.sync()
        phase = job.phase
        if phase == IDLE:
            break
        if phase == LEARN and gpu.present(job.rng_state) and not job.shuffled:
            if job.rank == 0:
                shuffle(job)
            meet(job)
        own = _pass_rows(job)
        loss, misses, weight, delta_size = team_totals(job, own[0], own[1], own[2], own[3])
        if gpu.thread() == 0:
            add_rows(job, loss, misses, weight, job.count)
        if phase == LEARN:
            _learn(job, weight, delta_size)
        else:
            _conclude_epoch(job)
    _collect_norms(job)
    _close(job, entry)


def train(table: int, real: float) -> None:
    """The kernel. `real` only carries the dtype."""
    _train(table, real)
