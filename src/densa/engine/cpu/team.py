"""How threads divide a phase.

Thread 0 leads: it announces each phase and does the first partition. Every other one has a helper, but goes to whoever
claims it first. So a helper that is late, asleep or pushed off its core costs the leader nothing but the work itself.
"""

from densa.engine.cpu.job import Job
from densa.engine.cpu.phases import do_partition
from densa.engine.cpu.system import acquire, exchange_if, pause, release, yield_core
from densa.engine.jit.compiler import kernel

PHASE_NUMBER, RESTING = 0, 1  # in the job's signals
CLAIMED, FINISHED = 0, 1  # in a partition's signals
SPINS = 200  # before a waiting thread offers its core to others: some microseconds


@kernel
def _wait(spins: int) -> int:
    if spins < SPINS:
        pause()
    else:
        yield_core()
    return spins + 1


@kernel
def _try_partition(job: Job, number: int, partition: int, thread: int) -> None:
    """Do `partition` of phase `number`, unless it has been claimed."""
    signals = job.scratch[partition].signals
    if partition == 0 or (acquire(signals + CLAIMED) < number and exchange_if(signals + CLAIMED, number - 1, number)):
        do_partition(job, partition, thread)
        release(signals + FINISHED, number)


@kernel
def lead_phase(job: Job, phase: int) -> None:
    """Run one phase to its end."""
    job.phase = phase
    if job.n_partitions == 1:
        do_partition(job, 0, 0)
        return
    number = job.signals[PHASE_NUMBER] + 1
    release(job.signals + PHASE_NUMBER, number)
    for partition in range(job.n_partitions):
        _try_partition(job, number, partition, 0)
    for partition in range(1, job.n_partitions):
        spins = 0
        while acquire(job.scratch[partition].signals + FINISHED) != number:
            spins = _wait(spins)


@kernel
def help_out(job: Job, thread: int) -> None:
    """Do this thread's partition of each phase, until the leader rests."""
    seen, spins, signals = 0, 0, job.signals
    while not acquire(signals + RESTING):
        number = acquire(signals + PHASE_NUMBER)
        if number == seen:
            spins = _wait(spins)
        else:
            _try_partition(job, number, thread, thread)
            seen, spins = number, 0
