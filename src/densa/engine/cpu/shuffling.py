"""NumPy's legacy shuffle in compiled code, so that a seed gives the batches that it gives in scikit-learn."""

from densa.engine.cpu.compiler import kernel
from densa.engine.structs import Ints

# MT19937 (Matsumoto and Nishimura, 1998).
N_WORDS, MIDDLE_WORD, TWIST = 624, 397, 0x9908B0DF


@kernel
def _refill(words: Ints) -> None:
    for i in range(N_WORDS):
        joined = (words[i] & 0x80000000) | (words[i + 1 if i + 1 < N_WORDS else 0] & 0x7FFFFFFF)
        middle = i + MIDDLE_WORD if i + MIDDLE_WORD < N_WORDS else i + MIDDLE_WORD - N_WORDS
        words[i] = words[middle] ^ (joined >> 1) ^ (TWIST & -(joined & 1))


@kernel
def shuffle(order: Ints, n: int, twister: Ints) -> None:
    """Fisher-Yates from the top, drawing each partner by masked rejection.

    `twister` is the generator's words and then its position among them. Writes `order` and `twister`.
    """
    position, mask, top = twister[N_WORDS], 1, n - 1
    while mask < top:
        mask = 2 * mask + 1
    while top > 0:
        if position == N_WORDS:
            _refill(twister)
            position = 0
        draw = twister[position]
        position += 1
        draw ^= draw >> 11
        draw ^= (draw << 7) & 0x9D2C5680
        draw ^= (draw << 15) & 0xEFC60000
        draw = (draw ^ (draw >> 18)) & mask
        # A rejected draw swaps the top with itself: a branch here would be mispredicted a quarter of the time.
        excess = top - draw
        rejected = excess >> 63
        partner = draw + (excess & rejected)
        order[top], order[partner] = order[partner], order[top]
        top -= 1 + rejected
        if top <= mask >> 1:
            mask >>= 1
    twister[N_WORDS] = position
