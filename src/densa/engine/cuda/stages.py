"""The kernel that runs between cuBLAS's products, for networks too wide for `fused`.

It takes its rows from the header, which stays in global memory, so one recorded sequence of launches serves for every
step. A launch does nothing unless the job is in the phase that it was recorded for.
"""

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda.elements import activate, gate, gather, score, write_ones
from densa.engine.cuda.intrinsics import THREADS, device
from densa.engine.cuda.job import LEARN, Job, batch_of, layers_of
from densa.engine.cuda.shuffling import shuffle
from densa.engine.cuda.steering import add_norms, add_rows, choose_work, end_epoch, end_step
from densa.engine.cuda.team import block_totals
from densa.engine.cuda.updating import copy_reals, update_layer

# The first three take one block, and the others any number.
OPEN, SCORE, FINISH, WRITE_ONES, KEEP_BEST, GATHER, ACTIVATE, GATE, UPDATE = range(9)

_job_at = gpu.struct_at(Job)


@device
def _open(job: Job) -> None:
    if gpu.thread() == 0:
        choose_work(job)
    gpu.sync()
    if job.phase == LEARN and gpu.present(job.rng_state) and not job.shuffled:
        shuffle(job)


@device
def _finish_products(job: Job, stage: int, number: int, worker: int, n_workers: int) -> None:
    """cuBLAS leaves a layer's logits in its outputs, and a backward product past the end of each record."""
    layer = layers_of(job)[number if stage == ACTIVATE else number - 1]
    start, n_quads = layer.outputs_at if stage == ACTIVATE else job.record_size, layer.stride >> 2
    while worker < job.panel_rows * n_quads:
        row, quad = gpu.divide(worker, n_quads)
        record = job.kept + row * job.record_stride
        values = gpu.load_quad(record + (start + 4 * quad))
        if stage == ACTIVATE:
            activate(job, number, record, row, 4 * quad, values)
        else:
            gate(job, number, record, row, 4 * quad, values)
        worker += n_workers


@device
def _update(job: Job, worker: int, n_workers: int) -> None:
    """Leaves each block's sum w^2 and sum g^2 for each layer in `team_sums`."""
    weight = batch_of(job).weight
    for number in range(job.n_layers):
        own = update_layer(job, number, job.kept, 1 / weight, worker, n_workers) if weight != 0 else (0.0, 0.0)
        sums = block_totals(job, own[0], own[1], 0.0, 0.0)
        if gpu.thread() == 0:
            place = job.team_sums + 2 * (number * gpu.n_blocks() + gpu.block())
            place[0], place[1] = sums[0], sums[1]


@device
def _finish(job: Job, phase: int, n_update_blocks: int) -> None:
    total = 0.0
    for number in range(job.n_layers if phase == LEARN else 0):
        squares, gradient_squares, places = 0.0, 0.0, job.team_sums + 2 * number * n_update_blocks
        for block in range(gpu.thread(), n_update_blocks, THREADS):
            squares, gradient_squares = squares + places[2 * block], gradient_squares + places[2 * block + 1]
        sums = block_totals(job, squares, gradient_squares, 0.0, 0.0)
        total += sums[0]
        if gpu.thread() == 0:
            add_norms(job, number, sums[0] * job.count, sums[1] * job.count)
    gpu.sync()
    if gpu.thread() == 0:
        if phase == LEARN:
            end_step(job, total)
        elif batch_of(job).n_rows == job.count:
            end_epoch(job)
        choose_work(job)


@device
def _run_round(job: Job, phase: int, stage: int, number: int, worker: int, n_workers: int) -> None:
    """A round is a batch, or as many of the validation rows."""
    if stage == FINISH:
        _finish(job, phase, number)
    elif stage == UPDATE:
        _update(job, worker, n_workers)
    elif stage >= ACTIVATE:
        _finish_products(job, stage, number, worker, n_workers)
    elif job.count > 0:
        offset = batch_of(job).n_rows
        n_rows = min(job.batch_size, job.count - offset)
        if stage == GATHER:
            gather(job, job.kept, offset, n_rows, job.panel_rows, worker, n_workers)
            return
        loss, misses, weight = score(job, job.kept, offset, n_rows, job.panel_rows)
        sums = block_totals(job, loss, misses, weight, 0.0)
        if gpu.thread() == 0:
            add_rows(job, sums[0], sums[1], sums[2], n_rows)


@device
def _run_stage(header: int, phase: int, stage: int, number: int, real: float) -> None:
    job, worker, n_workers = _job_at(header, real), gpu.block() * THREADS + gpu.thread(), gpu.n_blocks() * THREADS
    if stage == OPEN:
        _open(job)
    elif stage == WRITE_ONES:
        write_ones(job, job.kept, job.panel_rows, worker, n_workers)
    elif stage == KEEP_BEST:
        copy_reals(job.best_parameters, job.vectors, job.n_parameters, worker, n_workers)
    elif job.phase == phase:
        _run_round(job, phase, stage, number, worker, n_workers)


def run_stage(header: int, phase: int, stage: int, number: int, real: float) -> None:
    """The kernel. `number` is a layer, or for FINISH the number of blocks that UPDATE had."""
    _run_stage(header, phase, stage, number, real)
