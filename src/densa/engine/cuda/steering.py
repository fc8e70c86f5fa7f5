"""What one thread decides between phases. Each block of a team decides for itself, from the same numbers."""

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda.intrinsics import device
from densa.engine.cuda.job import EVALUATE, IDLE, LEARN, Job, batch_of, control_of, epoch_of, training_of, validation_of
from densa.engine.history import LOSS, N_COLUMNS, STALLED
from densa.engine.maths import control, totals
from densa.engine.maths.control import DIVERGED, RUNNING

_prepare_step, _finish_step = device(control.prepare_step), device(control.finish_step)
_finish_epoch = device(control.finish_epoch)
_clear, _add_batch = device(totals.clear), device(totals.add_batch)
_log_training, _log_validation = device(totals.log_training), device(totals.log_validation)


@device
def choose_work(job: Job) -> None:
    """Set the phase and its rows. A launch may end between steps, but not between an epoch's last step and its log."""
    run, done, n_rows = control_of(job), epoch_of(job).n_rows, training_of(job).n_rows
    if job.finished:
        job.phase = IDLE
    elif done == n_rows or run.step >= run.last_step or run.status != RUNNING:
        job.phase, job.first, job.count = EVALUATE, 0, 0 if run.status == DIVERGED else validation_of(job).n_rows
    elif job.is_late or run.epoch == job.pause_epoch or run.step == job.pause_step:
        job.phase = IDLE
    else:
        _prepare_step(run)
        job.phase, job.first, job.count = LEARN, done, min(job.batch_size, n_rows - done)


@device
def add_rows(job: Job, loss: float, misses: float, weight: float, n_rows: int) -> None:
    batch = batch_of(job)
    batch.loss += loss
    batch.misses += misses
    batch.weight += weight
    batch.n_rows += n_rows


@device
def add_norms(job: Job, number: int, squares: float, gradient_squares: float) -> None:
    norms = gpu.doubles_after(job, job.line_at) + (N_COLUMNS + number)
    norms[0] += squares
    norms[job.n_layers] += gradient_squares


@device
def end_step(job: Job, squares: float) -> None:
    """Log the batch's loss: the weighted mean, plus the L2 penalty on `squares`."""
    run, batch = control_of(job), batch_of(job)
    loss = (batch.loss * job.loss_scale + 0.5 * run.alpha * squares) / batch.weight if batch.weight != 0 else 0.0
    if job.rank == 0:
        job.step_log[run.step - job.first_step] = loss
    _add_batch(run, epoch_of(job), batch, loss)
    _clear(batch)
    _finish_step(run)
    job.shuffled = 1


@device
def end_epoch(job: Job) -> None:
    """Log the epoch, with the validation sums that the batch's tally holds, and decide whether to go on."""
    run, epoch, checked = control_of(job), epoch_of(job), batch_of(job)
    line, size = gpu.doubles_after(job, job.line_at), N_COLUMNS + 2 * job.n_layers
    log = job.epoch_log + (run.epoch - job.first_epoch) * size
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
    job.is_best, job.finished, job.shuffled = is_best and gpu.present(job.best_parameters), run.status != RUNNING, 0
