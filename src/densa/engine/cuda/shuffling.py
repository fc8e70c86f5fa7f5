"""NumPy's legacy shuffle by one block, with the same result as one swap after another.

The swaps run in parallel by deterministic reservations (Shun et al., 2015): each claims its two places, the earliest
claim on a place wins, and a swap that holds both goes ahead.
"""

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda.intrinsics import THREADS, device
from densa.engine.cuda.job import TOTALS_BYTES, Job, shared_indices, training_of
from densa.engine.jit.structs import Indices, Ints
from densa.engine.maths.mersenne import MIDDLE_WORD, N_WORDS, tempered, twisted

N_CLAIMS = 8 * THREADS  # places share these by their low bits, which can only delay a swap
WAVE = min(THREADS, N_WORDS - MIDDLE_WORD)  # words whose new values don't depend on each other's

_twisted, _tempered = device(twisted), device(tempered)


@device
def _refill(words: Ints) -> None:
    for start in range(0, N_WORDS, WAVE):
        i, word = start + gpu.thread(), 0
        has_word = gpu.thread() < WAVE and i < N_WORDS
        if has_word:
            word = words[(i + MIDDLE_WORD) % N_WORDS] ^ _twisted(words[i], words[(i + 1) % N_WORDS])
        gpu.sync()
        if has_word:
            words[i] = word
        gpu.sync()


@device
def _swap_all(order: Indices, top: int, partners: Indices, count: int, claims: Indices) -> None:
    """Swap order[top - i] with order[partners[i]] for i below `count`. `claims` is all zeros before and after."""
    thread = gpu.thread()
    is_waiting, priority = thread < count, THREADS - thread
    place, partner = top - thread, partners[thread] if is_waiting else 0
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


@device
def shuffle(job: Job) -> None:
    """Fisher-Yates from the top, drawing each partner by masked rejection. Writes the order and the rng_state."""
    thread, rng_state, claims = gpu.thread(), job.rng_state, shared_indices(job, job.scratch_at + TOTALS_BYTES)
    draws, partners, counts = claims + N_CLAIMS, claims + (N_CLAIMS + THREADS), claims + (N_CLAIMS + 2 * THREADS)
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
        if thread < count:
            draws[thread] = _tempered(rng_state[position + thread]) & mask
        gpu.sync()
        if thread == 0:
            n_accepted = 0
            for i in range(count):
                partners[n_accepted] = draws[i]
                n_accepted += int(draws[i] + n_accepted <= top)
            counts[0] = n_accepted
        gpu.sync()
        n_accepted = counts[0]
        _swap_all(job.shuffled_order, top, partners, n_accepted, claims)
        position, top = position + count, top - n_accepted
        if top <= mask >> 1:
            mask >>= 1
    gpu.sync()
    if thread == 0:
        rng_state[N_WORDS] = position
