"""Whole epochs of many networks in one launch. Each network has a team of one or more blocks.

A step has two phases, with a meeting of the team after each: the blocks partition the batch's rows and take them
through all the layers, and then they partition the parameters and update them.
"""

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda import job as header
from densa.engine.cuda import sparse, team, updating
from densa.engine.cuda.elements import clear_records, gather
from densa.engine.cuda.intrinsics import THREADS, WARP, device_function
from densa.engine.cuda.job import IDLE, LEARN, Job, copy_reals, log_of, shared_reals, shared_words, training_of
from densa.engine.cuda.passes import pass_panel
from densa.engine.cuda.shuffling import shuffle
from densa.engine.cuda.steering import add_norms, add_rows, choose_work, end_epoch, end_step
from densa.engine.cuda.team import NORMS, ROW_SUMS, STEERING_THREAD, STEP_SUMS
from densa.engine.jit.pointers import present
from densa.engine.jit.structs import Ints

LINE_REALS = 16  # the cache fetches 64 bytes of memory at a time
ENTRY_WORDS = 3  # for each block in the launch's table: the header's address, its size in words, and the block's rank


@device_function
def _take_entry(job: Job, table: Ints) -> Ints:
    """Blocks take entries in the order that they start, so only a launch's latest team can be waiting for room."""
    ticket = shared_words(job, 0)
    if gpu.thread() == 0:
        ticket[0] = gpu.atomic_add(table, 1)
    gpu.sync()
    entry = table + (1 + ENTRY_WORDS * ticket[0])
    gpu.sync()
    return entry


@device_function
def _open(job: Job, entry: Ints) -> None:
    header.open_header(job, entry[0], entry[1])
    if gpu.thread() == 0:
        updating.take_partition(job, entry[2])
        log_of(job).deadline += gpu.nanoseconds()
    gpu.sync()
    for number in range(job.n_layers):
        team.set_terms(job, NORMS + number, 0.0, 0.0)
    clear_records(job, shared_reals(job, job.panel_at), gpu.thread(), THREADS)
    updating.move_state(job, True)


@device_function
def _gather_panel(job: Job, phase: int, first: int, n_left: int, n_workers: int) -> None:
    if job.n_blocks == 1 and not job.weights_at and not job.is_sparse:
        # Many lone blocks overflow the cache, and the forward product has too few loads under way to hide that.
        at = LINE_REALS * gpu.thread()
        while at < job.n_parameters:
            gpu.prefetch(job.vectors + at)
            at += LINE_REALS * n_workers
    gather(job, shared_reals(job, job.panel_at), (phase, first, min(job.panel_rows, n_left)), gpu.thread(), n_workers)


@device_function
def _pass_rows(job: Job, is_gathered: bool) -> None:
    """Take this block's panels of rows through the network, and sum their losses over the team."""
    offset, panel, stride = job.rank * job.panel_rows, shared_reals(job, job.panel_at), job.record_stride
    team.set_terms(job, ROW_SUMS, 0.0, 0.0)
    while offset < job.count:
        n_rows = min(job.panel_rows, job.count - offset)
        if not is_gathered:
            gpu.sync()
            _gather_panel(job, job.phase, job.first + offset, n_rows, THREADS)
            gpu.sync()
        pass_panel(job, offset)
        if job.phase == LEARN and job.is_sparse:
            sparse.add_delta_size(job, panel, n_rows)
        if job.phase == LEARN and present(job.kept):
            copy_reals(job.kept + offset * stride, panel, ((n_rows + 3) & -4) * stride, gpu.thread(), THREADS)
        offset, is_gathered = offset + job.n_blocks * job.panel_rows, False
    team.post(job, ROW_SUMS, 1)
    team.meet(job)
    if gpu.thread() >= STEERING_THREAD:
        add_rows(job, job.count)


@device_function
def _update(job: Job) -> None:
    """Update this block's parameters, and post `STEP_SUMS`."""
    records = job.kept if present(job.kept) else shared_reals(job, job.panel_at)
    weight, squares = updating.batch_weight(job, records), 0.0
    is_late = gpu.thread() == STEERING_THREAD and gpu.nanoseconds() >= log_of(job).deadline
    if weight != 0 and job.is_sparse:
        worker, n_workers = job.rank * THREADS + gpu.thread(), job.n_blocks * THREADS
        unit = sparse.unit_for(job, team.team_totals(job, ROW_SUMS)[3])
        sparse.add_gradient(job, records, unit, worker, n_workers)
        gpu.sync()
        team.meet(job)
        squares = updating.update_sparse_layer(job, unit, 1 / weight, worker, n_workers)
    if weight != 0:
        squares += updating.update_dense_layers(job, 1 / weight)
    team.set_terms(job, STEP_SUMS, squares, 1.0 if is_late else 0.0)
    team.post(job, STEP_SUMS, 1)


@device_function
def _learn(job: Job) -> None:
    """End a step. While the steering warp meets the team and keeps the books, the others gather the next batch."""
    first = job.first + job.count
    offset, end = job.rank * job.panel_rows, min(job.batch_size, training_of(job).n_rows - first)
    _update(job)
    if gpu.thread() >= STEERING_THREAD:
        team.await_team(job)
        squares, n_late, _, _ = team.team_totals(job, STEP_SUMS)
        if gpu.thread() == STEERING_THREAD:
            if job.lazy and job.rank == 0:
                job.n_listed[0] = 0
            job.is_late = n_late > 0
            end_step(job, squares)
    elif offset < end:
        _gather_panel(job, LEARN, first + offset, end - offset, STEERING_THREAD)


@device_function
def _collect_norms(job: Job) -> None:
    team.post(job, NORMS, job.n_layers)
    team.meet(job)
    add_norms(job, gpu.thread() >> 5, THREADS // WARP)
    gpu.sync()
    for number in range(job.n_layers):
        team.set_terms(job, NORMS + number, 0.0, 0.0)


@device_function
def _conclude_epoch(job: Job) -> None:
    _collect_norms(job)
    if gpu.thread() == STEERING_THREAD:
        end_epoch(job)
    gpu.sync()
    if job.is_best:
        worker = job.rank * THREADS + gpu.thread()
        copy_reals(job.best_parameters, job.weights, job.n_parameters, worker, job.n_blocks * THREADS)


@device_function
def _train(table: int, real: float) -> None:
    job, has_stepped = header.shared_job(real), False
    entry = _take_entry(job, gpu.words_at(table))
    _open(job, entry)
    while True:
        if gpu.thread() == STEERING_THREAD:
            choose_work(job)
        gpu.sync()
        phase = job.phase
        if phase == IDLE:
            break
        if phase == LEARN and present(job.rng_state) and not job.shuffled:
            if job.rank == 0:
                shuffle(job)
            gpu.sync()
            team.meet(job)
        _pass_rows(job, has_stepped and phase == LEARN)
        has_stepped = phase == LEARN
        if has_stepped:
            _learn(job)
        else:
            _conclude_epoch(job)
    if has_stepped:
        _collect_norms(job)
    updating.move_state(job, False)
    if job.rank == 0:
        header.close_header(job, entry[0], entry[1])


def train(table: int, real: float) -> None:
    """The kernel. `table` holds a count of the blocks that have started, then their entries. `real` gives the dtype."""
    _train(table, real)
