"""NumPy's legacy shuffle in compiled code, so that a seed gives the batches that it gives in scikit-learn."""

from densa.engine.jit.compiler import kernel
from densa.engine.jit.structs import Ints
from densa.engine.maths.mersenne import MIDDLE_WORD, N_WORDS, tempered, twisted

SCRATCH_WORDS = 2 * N_WORDS

_twisted = kernel(twisted)
_tempered = kernel(tempered)


@kernel
def _refill(words: Ints) -> None:
    """Each word becomes the one MIDDLE_WORD further round the circle, mixed with itself and its follower."""
    turn = N_WORDS - MIDDLE_WORD
    for i in range(turn):
        words[i] = words[i + MIDDLE_WORD] ^ _twisted(words[i], words[i + 1])
    for i in range(turn, N_WORDS - 1):
        words[i] = words[i - turn] ^ _twisted(words[i], words[i + 1])
    words[N_WORDS - 1] = words[MIDDLE_WORD - 1] ^ _twisted(words[N_WORDS - 1], words[0])


@kernel
def shuffle(order: Ints, n: int, rng_state: Ints, scratch: Ints) -> None:
    """Fisher-Yates from the top, drawing each partner by masked rejection.

    `rng_state` is the generator's words and then its position among them. Writes `order` and `rng_state`. Drawing,
    rejecting and swapping are separate loops, as none then has a branch that can't be predicted.
    """
    position, mask, top = rng_state[N_WORDS], 1, n - 1
    draws, partners = scratch, scratch + N_WORDS
    while mask < top:
        mask = 2 * mask + 1
    while top > 0:
        if position == N_WORDS:
            _refill(rng_state)
            position = 0
        # However many are accepted, this many draws can't take `top` below the range of this mask.
        count = top - (mask >> 1) if top - (mask >> 1) < N_WORDS - position else N_WORDS - position
        for i in range(count):
            draws[i] = (_tempered(rng_state[position + i]) & mask) - top
        n_accepted = 0
        for i in range(count):
            partners[n_accepted] = draws[i]
            n_accepted += draws[i] + n_accepted <= 0
        for i in range(n_accepted):
            partner = partners[i] + top
            order[top - i], order[partner] = order[partner], order[top - i]
        position, top = position + count, top - n_accepted
        if top <= mask >> 1:
            mask >>= 1
    rng_state[N_WORDS] = position
