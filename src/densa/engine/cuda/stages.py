"""The kernel that runs between cuBLAS's products, for networks too wide for `fused`.

It takes its rows from the header, so one recorded sequence of launches serves for every step. A launch does nothing
unless the job is in the phase that it was recorded for. Its blocks are a team, which meets when the launch ends.
"""

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda.elements import activate, clear_records, gate, gather, score
from densa.engine.cuda.intrinsics import THREADS, WARP, device_function
from densa.engine.cuda.job import LEARN, Job, batch_of, close_header, copy_reals, layers_of, open_header, shared_job
from densa.engine.cuda.shuffling import shuffle
from densa.engine.cuda.steering import add_norms, add_rows, choose_work, end_epoch, end_step
from densa.engine.cuda.team import NORMS, ROW_SUMS, STEERING_THREAD, STEP_SUMS, post, set_terms, team_totals
from densa.engine.cuda.updating import batch_weight, take_partition, update_dense_layers
from densa.engine.jit.pointers import present

# The first two take one block, which writes the header back. The others take the whole team.
OPEN, FINISH, CLEAR, KEEP_BEST, GATHER, SCORE, UPDATE, ACTIVATE, GATE = range(9)


@device_function
def _open(job: Job) -> None:
    if gpu.thread() == STEERING_THREAD:
        choose_work(job)
    gpu.sync()
    if job.phase == LEARN and present(job.rng_state) and not job.shuffled:
        shuffle(job)


@device_function
def _finish_products(job: Job, stage: int, number: int, worker: int, n_workers: int) -> None:
    """cuBLAS leaves a layer's logits in its outputs, and a backward product past the end of each record."""
    layer = layers_of(job)[number if stage == ACTIVATE else number - 1]
    start, n_quads = layer.outputs_at if stage == ACTIVATE else job.record_size, layer.n_quads
    while worker < job.panel_rows * n_quads:
        row, quad = gpu.divide(worker, n_quads)
        record = job.kept + row * job.record_stride
        values = gpu.load_quad(record + (start + 4 * quad))
        if stage == ACTIVATE:
            activate(job, number, record, row, 4 * quad, values)
        else:
            gate(job, number, record, row, 4 * quad, values)
        worker += n_workers


@device_function
def _update(job: Job) -> None:
    for number in range(job.n_layers):
        set_terms(job, NORMS + number, 0.0, 0.0)
    weight = batch_weight(job, job.kept)
    set_terms(job, STEP_SUMS, update_dense_layers(job, 1 / weight) if weight != 0 else 0.0, 0.0)
    post(job, STEP_SUMS, 1 + job.n_layers)


@device_function
def _finish(job: Job, phase: int, n_rows: int) -> None:
    """Add up the team's sums, a table to a warp, and keep the books."""
    warp, squares = gpu.thread() >> 5, 0.0
    gpu.sync()
    if warp == 0:
        add_rows(job, n_rows)
    elif phase == LEARN and gpu.thread() >= STEERING_THREAD:
        squares = team_totals(job, STEP_SUMS)[0]
    elif phase == LEARN:
        add_norms(job, warp - 1, THREADS // WARP - 2)
    gpu.sync()
    if gpu.thread() == STEERING_THREAD:
        if phase == LEARN:
            end_step(job, squares)
        elif batch_of(job).n_rows == job.count:
            end_epoch(job)
        choose_work(job)


@device_function
def _run_round(job: Job, phase: int, stage: int, number: int, worker: int, n_workers: int) -> None:
    """A round is a batch, or as many of the validation rows."""
    offset = batch_of(job).n_rows
    n_rows = min(job.batch_size, job.count - offset)
    if stage >= ACTIVATE:
        _finish_products(job, stage, number, worker, n_workers)
    elif stage == UPDATE:
        _update(job)
    elif stage == SCORE:
        set_terms(job, ROW_SUMS, 0.0, 0.0)
        if n_rows:
            score(job, job.kept, worker, n_workers)
        post(job, ROW_SUMS, 1)
    elif stage == FINISH:
        _finish(job, phase, n_rows)
    elif n_rows:
        gather(job, job.kept, (phase, job.first + offset, n_rows), worker, n_workers)


@device_function
def _run_stage(header: int, n_words: int, phase: int, stage: int, number: int, real: float) -> None:
    job = shared_job(real)
    open_header(job, header, n_words)
    worker, n_workers = gpu.block() * THREADS + gpu.thread(), job.n_blocks * THREADS
    if stage in (SCORE, UPDATE):
        if gpu.thread() == 0:
            take_partition(job, gpu.block())
        gpu.sync()
    if stage == OPEN:
        _open(job)
    elif stage == CLEAR:
        clear_records(job, job.kept, worker, n_workers)
    elif stage == KEEP_BEST:
        copy_reals(job.best_parameters, job.vectors, job.n_parameters, worker, n_workers)
    elif job.phase == phase:
        _run_round(job, phase, stage, number, worker, n_workers)
    if stage <= FINISH:
        close_header(job, header, n_words)


def run_stage(header: int, n_words: int, phase: int, stage: int, number: int, real: float) -> None:
    """The kernel. `number` is a layer."""
    _run_stage(header, n_words, phase, stage, number, real)
