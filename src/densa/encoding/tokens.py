"""Texts to words, in any script."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from numpy.typing import NDArray

from densa.progress import step

_CHARACTERS_PER_BLOCK = 1 << 25

# Chinese, Japanese, Thai, Lao, Khmer and Burmese put no spaces between words, so each character is a token.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}ー]&&\p{L}]"
_SINGLE = rf"(?=[{_UNSPACED}\p{{Extended_Pictographic}}\p{{Regional_Indicator}}])\X"
_LETTER = rf"[[\p{{L}}\p{{M}}\u200c\u200d]--{_UNSPACED}]"
_WORD = rf"[{_LETTER}\p{{N}}\xad]"
_DROPPED = r"""[\d.;:!'’?,"()\[\]]"""  # noqa: RUF001

_is_single = regex.compile(_SINGLE, regex.V1).match
_drop_punctuation = regex.compile(_DROPPED, regex.V1).sub
_RESPELT = str.maketrans({"’": "'", "\xad": None, "\ufe0f": None, "\u0640": None})  # noqa: RUF001

is_unspaced = regex.compile(_UNSPACED, regex.V1).match


@dataclass(frozen=True)
class Tokens:
    """Many texts as numbers: text `i` is `words[code]` for each code in `codes[starts[i] : starts[i + 1]]`."""

    words: list[str]
    codes: NDArray[np.int32]
    starts: NDArray[np.int64]

    def without(self, unwanted: frozenset[str]) -> "Tokens":
        dropped = np.array([word in unwanted for word in self.words], bool)
        if not dropped.any():
            return self
        kept = ~dropped[self.codes]
        return Tokens(self.words, self.codes[kept], _offsets(kept)[self.starts])

    def characters(self) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """The code points of each text's words, with a space before and after each, and where each text starts."""
        spelt = np.frombuffer("".join(f" {word}" for word in self.words).encode("utf-32-le"), np.int32)
        points, starts = _expand(self.codes, self.starts, spelt, _offsets([len(word) + 1 for word in self.words]))
        return np.insert(points, starts[1:], ord(" ")), starts + np.arange(len(starts))


@dataclass(frozen=True)
class Tokeniser:
    """Finds tokens by a pattern, and respells each as the word that is counted. No token holds white space."""

    markup: tuple[str, ...]
    pattern: regex.Pattern[str]
    respell: Callable[[str], str]

    def spans(self, text: str) -> list[tuple[str, int, int]]:
        """Each word of `text`, with the start and the end of what it was made from."""
        found = [(self.respell(match[0]), *match.span()) for match in self.pattern.finditer(self._blank(text))]
        return [(word, start, end) for word, start, end in found if word]

    def __call__(self, texts: Sequence[str]) -> Tokens:
        """The words that `spans` finds, for all of `texts` at once."""
        numbers = {"": 0}
        sizes = _offsets([len(text) for text in texts])
        edges = [0, *np.flatnonzero(np.diff(sizes[:-1] // _CHARACTERS_PER_BLOCK)) + 1, len(texts)]
        codes, lengths = [], []
        with step("Reading words", len(texts)) as advance:
            for start, stop in pairwise(edges):
                block_codes, block_starts = self._number_block(texts[start:stop], numbers)
                codes.append(block_codes)
                lengths.append(np.diff(block_starts))
                advance(stop - start)
        return Tokens(list(numbers), np.concatenate(codes), _offsets(np.concatenate(lengths)))

    def _blank(self, text: str) -> str:
        for tag in self.markup:
            text = text.replace(tag, " " * len(tag))
        return text

    def _number_block(self, texts: Sequence[str], numbers: dict[str, int]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Arrow cuts the texts at white space, so that the slow pattern sees each different piece only once."""
        encoded = [self._blank(text).encode(errors="replace").lower() for text in texts]
        split = pc.ascii_split_whitespace(pa.array(encoded, pa.large_binary()).view(pa.large_string()))
        pieces = pc.dictionary_encode(split.flatten())
        known: dict[str, int] = {}
        codes: list[int] = []
        ends = [0]
        find = self.pattern.findall
        for piece in pieces.dictionary.to_pylist():
            for token in (piece,) if piece.isascii() and piece.isalpha() else find(piece):
                if (code := known.get(token)) is None:
                    code = known[token] = numbers.setdefault(self.respell(token), len(numbers))
                if code:
                    codes.append(code)
            ends.append(len(codes))
        return _expand(pieces.indices.to_numpy(), split.offsets.to_numpy(), np.array(codes, np.int32), np.array(ends))


def _offsets(lengths: Any) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def _expand(
    keys: NDArray[Any], starts: NDArray[Any], values: NDArray[Any], ends: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Replace each key `k` by `values[ends[k] : ends[k + 1]]`, and move `starts` to match."""
    runs = pa.LargeListArray.from_arrays(pa.array(ends, pa.int64()), values).take(keys)
    return runs.values.to_numpy(), runs.offsets.to_numpy()[starts]


def _fold(token: str) -> str:
    """One spelling for upper and lower case, composed and decomposed accents, and wide and narrow forms."""
    return token.lower() if token.isascii() else unicodedata.normalize("NFKC", token).casefold().translate(_RESPELT)


def _plain_word(token: str) -> str:
    word = _fold(token)
    if not word.isalpha():
        word = _drop_punctuation("", word)
    return word if len(word) > 1 or _is_single(word) else ""


RICH = Tokeniser(
    markup=("<br />", "<br/>", "<br>"),
    pattern=regex.compile(rf"{_SINGLE}|{_WORD}+(?:['’]{_WORD}+)*|[\p{{P}}\p{{S}}]", regex.V1),  # noqa: RUF001
    respell=_fold,
)
"""Words, numbers, punctuation marks and emoji."""

PLAIN = Tokeniser(
    markup=("<br /><br />",),
    pattern=regex.compile(rf"{_SINGLE}|[{_LETTER}_]+(?:{_DROPPED}+[{_LETTER}_]+)*", regex.V1),
    respell=_plain_word,
)
"""Words of two letters or more, after digits and common punctuation have been deleted."""
