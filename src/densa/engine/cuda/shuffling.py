"""NumPy's legacy shuffle by one block, with the same result as one swap after another.

The swaps run in parallel by deterministic reservations (Shun et al., 2015): each claims its two places, the earliest
claim on a place wins, and a swap that holds both goes ahead.
"""

import numpy as np

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda.intrinsics import THREADS, WARP, device_function, unrolled_function
from densa.engine.cuda.job import Job, shared_indices, training_of
from densa.engine.jit.structs import Indices, Ints
from densa.engine.maths.mersenne import MIDDLE_WORD, N_WORDS, tempered, twisted

N_CLAIMS = 8 * THREADS  # places share these by their low bits, which can only delay a swap
WAVE = min(THREADS, N_WORDS - MIDDLE_WORD)  # words whose new values don't depend on each other's

_twisted, _tempered = device_function(twisted), device_function(tempered)


@device_function
def _refill(words: Ints) -> None:
    for start in range(0, N_WORDS, WAVE):
        i, word = start + np.int64(gpu.thread()), 0
        has_word = gpu.thread() < WAVE and i < N_WORDS
        if has_word:
            word = words[(i + MIDDLE_WORD) % N_WORDS] ^ _twisted(words[i], words[(i + 1) % N_WORDS])
        gpu.sync()
        if has_word:
            words[i] = word
        gpu.sync()


@unrolled_function
def _count_before(is_counted: bool, warp_counts: Indices) -> tuple[int, int]:
    """How many of the threads before this one are counted, and how many in the whole block."""
    lane, warp, count = gpu.thread() & (WARP - 1), gpu.thread() >> 5, int(is_counted)
    for bit in range(5):
        earlier = gpu.from_lane(count, lane - (1 << bit))
        count += earlier if lane >= 1 << bit else 0
    if lane == WARP - 1:
        warp_counts[warp] = count
    gpu.sync()
    before, total = count - int(is_counted), 0
    for other in range(THREADS // WARP):
        before, total = before + (warp_counts[other] if other < warp else 0), total + warp_counts[other]
    return before, total


@device_function
def _swap_all(order: Indices, place: int, partner: int, is_waiting: bool, claims: Indices) -> None:
    """Swap order[place] with order[partner], as if the threads took turns. `claims` is all zeros before and after."""
    priority = THREADS - gpu.thread()
    first, second = claims + (place & (N_CLAIMS - 1)), claims + (partner & (N_CLAIMS - 1))
    while gpu.sync_any(is_waiting):
        if is_waiting:
            gpu.atomic_max(first, priority)
            gpu.atomic_max(second, priority)
        gpu.sync()
        holds_first, holds_second = is_waiting and first[0] == priority, is_waiting and second[0] == priority
        gpu.sync()
        if holds_first:
            first[0] = 0
        if holds_second:
            second[0] = 0
        if holds_first and holds_second:
            order[place], order[partner] = order[partner], order[place]
            is_waiting = False


@device_function
def shuffle(job: Job) -> None:
    """Fisher-Yates from the top, drawing each partner by masked rejection. Writes the order and the RNG state."""
    thread, rng_state, claims = gpu.thread(), job.rng_state, shared_indices(job, job.scratch_at)
    for i in range(thread, N_CLAIMS, THREADS):
        claims[i] = 0
    position, top, mask = rng_state[N_WORDS], training_of(job).n_rows - 1, 1
    while mask < top:
        mask = 2 * mask + 1
    while top > 0:
        if position == N_WORDS:
            _refill(rng_state)
            position = 0
        # However many are accepted, this many draws can't take `top` below the range of this mask.
        count = min(THREADS, N_WORDS - position, top - (mask >> 1))
        draw = _tempered(rng_state[position + thread]) & mask if thread < count else top + 1
        # A draw is accepted unless those accepted before it have taken `top` below it. Each round settles more of them.
        is_accepted, has_changed, place, n_accepted = draw <= top, True, top, 0
        while gpu.sync_any(has_changed):
            n_before, n_accepted = _count_before(is_accepted, claims + N_CLAIMS)
            place = top - n_before
            is_accepted, has_changed = draw <= place, is_accepted != (draw <= place)
        _swap_all(job.shuffled_order, place, draw, is_accepted, claims)
        position, top = position + count, top - n_accepted
        if top <= mask >> 1:
            mask >>= 1
    gpu.sync()
    if thread == 0:
        rng_state[N_WORDS] = position
