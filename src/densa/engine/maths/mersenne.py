"""The arithmetic of MT19937 (Matsumoto and Nishimura, 1998), from which each device draws NumPy's legacy shuffles."""

N_WORDS, MIDDLE_WORD, TWIST = 624, 397, 0x9908B0DF


def twisted(word: int, following: int) -> int:
    """With the word MIDDLE_WORD further round the circle xor-ed in, this replaces `word`."""
    joined = (word & 0x80000000) | (following & 0x7FFFFFFF)
    return (joined >> 1) ^ (TWIST & -(joined & 1))


def tempered(word: int) -> int:
    """The 32 random bits that a word of the state gives."""
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)
