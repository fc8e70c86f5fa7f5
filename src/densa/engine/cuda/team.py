"""How the threads of a block, and the blocks that share a network, wait for each other and add numbers up.

Every thread of the block or the team must make the same calls to these functions, in the same order.
"""

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda.intrinsics import FAN, THREADS, device
from densa.engine.cuda.job import TOTALS_BYTES, Job, shared_doubles

Totals = tuple[float, float, float, float]


@device
def meet(job: Job) -> None:
    """Wait for the whole team, and see what it wrote. Only a cooperative launch promises that all of it is running."""
    gpu.sync()
    if job.n_blocks > 1:
        if gpu.thread() == 0:
            job.n_meetings += 1
            everyone, arrivals = job.n_meetings * job.n_blocks, job.arrivals
            gpu.signal(arrivals)
            while gpu.observe(arrivals) < everyone:
                pass
        gpu.sync()


@device
def block_totals(job: Job, a: float, b: float, c: float, d: float) -> Totals:
    """Four sums over the block's threads, for each of them. Overwrites the scratch."""
    thread, parts = gpu.thread(), shared_doubles(job, job.scratch_at)
    totals, terms = parts + 4 * FAN, shared_doubles(job, job.scratch_at + TOTALS_BYTES)
    terms[thread], terms[THREADS + thread], terms[2 * THREADS + thread], terms[3 * THREADS + thread] = a, b, c, d
    gpu.sync()
    if thread < 4 * FAN:
        which, start = gpu.divide(thread, FAN)
        total = 0.0
        for k in range(FAN):
            total += terms[which * THREADS + k * FAN + start]
        parts[4 * start + which] = total
    gpu.sync()
    if thread < 4:
        total = 0.0
        for k in range(FAN):
            total += parts[4 * k + thread]
        totals[thread] = total
    gpu.sync()
    return totals[0], totals[1], totals[2], totals[3]


@device
def team_totals(job: Job, a: float, b: float, c: float, d: float) -> Totals:
    """`meet`, and four sums over the team's threads. Every thread gets the same bits."""
    a, b, c, d = block_totals(job, a, b, c, d)
    if job.n_blocks == 1:
        return a, b, c, d
    # Meetings take turns with two tables, as a quick block may come to the next while a slow one still reads this one.
    thread, table = gpu.thread(), job.team_sums + (job.n_meetings & 1) * 4 * job.n_blocks
    if thread == 0:
        own = table + 4 * job.rank
        own[0], own[1], own[2], own[3] = a, b, c, d
    meet(job)
    a = b = c = d = 0.0
    if thread < job.n_blocks:
        a, b, c, d = table[4 * thread], table[4 * thread + 1], table[4 * thread + 2], table[4 * thread + 3]
    return block_totals(job, a, b, c, d)
