"""What the steering thread decides between phases. Each block of a team decides for itself, from the same numbers."""

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda.intrinsics import WARP, device_function
from densa.engine.cuda.job import (
    EVALUATE,
    IDLE,
    LEARN,
    Job,
    batch_of,
    control_of,
    epoch_of,
    log_of,
    shared_doubles,
    training_of,
    validation_of,
)
from densa.engine.cuda.team import NORMS, ROW_SUMS, team_totals
from densa.engine.history import LOSS, N_COLUMNS, STALLED
from densa.engine.jit.pointers import present
from densa.engine.maths import control, totals
from densa.engine.maths.control import DIVERGED, RUNNING

_prepare_step, _finish_step = device_function(control.prepare_step), device_function(control.finish_step)
_finish_epoch = device_function(control.finish_epoch)
_clear, _add_batch = device_function(totals.clear), device_function(totals.add_batch)
_log_training, _log_validation = device_function(totals.log_training), device_function(totals.log_validation)


@device_function
def choose_work(job: Job) -> None:
    """Set the phase and its rows. A time chunk may end after any step but an epoch's last, whose log comes first."""
    run, done, n_rows = control_of(job), epoch_of(job).n_rows, training_of(job).n_rows
    job.dropout_gain = 1.0
    if job.finished:
        job.phase = IDLE
    elif done == n_rows or run.step >= run.last_step or run.status != RUNNING:
        job.phase, job.first, job.count = EVALUATE, 0, 0 if run.status == DIVERGED else validation_of(job).n_rows
    elif job.is_late or run.epoch == log_of(job).pause_epoch or run.step == log_of(job).pause_step:
        job.phase = IDLE
    else:
        _prepare_step(run)
        job.phase, job.first, job.count = LEARN, done, min(job.batch_size, n_rows - done)
        if run.drop > 0:
            job.dropout_gain = 1 / (1 - run.drop)


@device_function
def add_rows(job: Job, n_rows: int) -> None:
    """Add `ROW_SUMS` to the batch's totals. For one warp."""
    batch, (loss, misses, weight, _) = batch_of(job), team_totals(job, ROW_SUMS)
    if gpu.thread() & (WARP - 1) == 0:
        batch.loss += loss
        batch.misses += misses
        batch.weight += weight
        batch.n_rows += n_rows


@device_function
def add_norms(job: Job, warp: int, n_warps: int) -> None:
    """Add `NORMS` to the epoch's line. `warp` is this warp's number among `n_warps`."""
    for number in range(warp, job.n_layers, n_warps):
        norms, sums = shared_doubles(job, job.line_at) + (N_COLUMNS + number), team_totals(job, NORMS + number)
        if gpu.thread() & (WARP - 1) == 0:
            norms[0] += sums[0]
            norms[job.n_layers] += sums[1]


@device_function
def end_step(job: Job, squares: float) -> None:
    """Log the batch's loss: the weighted mean, plus the L2 penalty on `squares`."""
    run, batch = control_of(job), batch_of(job)
    loss = (batch.loss * job.loss_scale + 0.5 * run.alpha * squares) / batch.weight if batch.weight != 0 else 0.0
    if job.rank == 0:
        log_of(job).steps[run.step - log_of(job).first_step] = loss
    _add_batch(run, epoch_of(job), batch, loss)
    _clear(batch)
    _finish_step(run)
    job.shuffled = 1


@device_function
def end_epoch(job: Job) -> None:
    """Log the epoch, with the validation sums that the batch's totals hold, and decide whether to go on."""
    run, epoch, checked = control_of(job), epoch_of(job), batch_of(job)
    line, size = shared_doubles(job, job.line_at), N_COLUMNS + 2 * job.n_layers
    log = log_of(job).epochs + (run.epoch - log_of(job).first_epoch) * size
    _log_training(run, line, size, epoch, training_of(job).best_score)
    value = -line[LOSS]
    if validation_of(job).n_rows:
        value = _log_validation(run, line, checked, job.loss_scale, validation_of(job).best_score)
    is_best, line[STALLED] = _finish_epoch(run, epoch.n_rows, value)
    for column in range(size):
        if job.rank == 0:
            log[column] = line[column]
        line[column] = 0.0
    _clear(epoch)
    _clear(checked)
    job.is_best, job.finished, job.shuffled = is_best and present(job.best_parameters), run.status != RUNNING, 0
