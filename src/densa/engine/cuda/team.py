"""How the threads of a block, and the blocks that share a network, wait for each other and add numbers up.

A *group* is 8 neighbouring threads. A *table* is four sums: each group has a row of terms for it in shared memory, and
each block of a team a row in `team_sums`. The block's last warp, which is the last to be given other work, *steers*:
it meets the other blocks, and keeps the run's books.
"""

from typing import TypeVar

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda.intrinsics import THREADS, WARP, device_function, unrolled_function
from densa.engine.cuda.job import Job, shared_doubles
from densa.engine.jit.structs import Doubles

GROUP = 8
N_GROUPS = THREADS // GROUP
STEERING_THREAD = THREADS - WARP
ROW_SUMS = 0  # loss, misses, weight, and the size of a sparse layer's deltas
ROW_WEIGHTS = 1  # the weight again, added up in an order that doesn't depend on the team
STEP_SUMS = 2  # w^2, and whether time is up
NORMS = 3  # w^2 and g^2, times the rows, over the epoch's steps: a table for each layer

Totals = tuple[float, float, float, float]
T = TypeVar("T")


@unrolled_function
def group_total(value: T) -> T:
    """The sum over this thread's group. The whole warp must make the call."""
    thread = gpu.thread()
    for bit in range(3):
        value = value + gpu.from_lane(value, thread ^ (1 << bit))
    return value


@device_function
def is_group_leader() -> bool:
    return bool(gpu.thread() & (GROUP - 1) == 0)


@device_function
def own_terms(job: Job, table: int) -> Doubles:
    """This group's row of a table, which only its leader may write."""
    return shared_doubles(job, job.terms_at) + 4 * (table * N_GROUPS + (gpu.thread() >> 3))


@device_function
def set_terms(job: Job, table: int, a: float, b: float) -> None:
    """Make this group's row its leader's (a, b, 0, 0)."""
    if is_group_leader():
        terms = own_terms(job, table)
        terms[0], terms[1], terms[2], terms[3] = a, b, 0.0, 0.0


@unrolled_function
def _column_total(rows: Doubles, n_rows: int) -> float:
    """The sum of column number `thread % 4` of an (n_rows, 4) matrix, by one warp, over its first `N_GROUPS` rows."""
    total, lane = 0.0, gpu.thread() & (WARP - 1)
    for at in range(0, 4 * N_GROUPS, WARP):
        total += rows[lane + at] if lane + at < 4 * n_rows else 0.0
    for bit in range(2, 5):
        total += gpu.from_lane(total, lane ^ (1 << bit))
    return total


@device_function
def block_total(job: Job, table: int) -> float:
    """`_column_total` of this block's terms, which a `sync` must have followed."""
    return _column_total(shared_doubles(job, job.terms_at) + 4 * table * N_GROUPS, N_GROUPS)


@device_function
def post(job: Job, first_table: int, n_tables: int) -> None:
    """Wait for the block, and write its sums for the team, a table to a warp."""
    gpu.sync()
    if job.n_blocks > 1:
        for table in range(first_table + (gpu.thread() >> 5), first_table + n_tables, THREADS // WARP):
            total, column = block_total(job, table), gpu.thread() & (WARP - 1)
            if column < 4:
                job.team_sums[4 * (table * job.n_blocks + job.rank) + column] = total
        gpu.sync()


@device_function
def await_team(job: Job) -> None:
    """Make the steering warp wait for the other blocks, and see what they wrote before their last `sync`."""
    if job.n_blocks > 1:
        if gpu.thread() == STEERING_THREAD:
            job.n_meetings += 1
            everyone, arrivals = job.n_meetings * job.n_blocks, job.arrivals
            gpu.signal(arrivals)
            while gpu.observe(arrivals) < everyone:
                pass
        gpu.sync_warp()


@device_function
def meet(job: Job) -> None:
    """`await_team` for the whole block, after a `sync` or a `post`."""
    if job.n_blocks > 1:
        if gpu.thread() >= STEERING_THREAD:
            await_team(job)
        gpu.sync()


@device_function
def team_totals(job: Job, table: int) -> Totals:
    """The sums that were posted before the last meeting, for a whole warp. Every block gets the same bits."""
    n_blocks, total = job.n_blocks, 0.0
    if n_blocks == 1:
        total = block_total(job, table)
    else:
        for first in range(0, n_blocks, N_GROUPS):
            total += _column_total(job.team_sums + 4 * (table * n_blocks + first), n_blocks - first)
    return gpu.from_lane(total, 0), gpu.from_lane(total, 1), gpu.from_lane(total, 2), gpu.from_lane(total, 3)
