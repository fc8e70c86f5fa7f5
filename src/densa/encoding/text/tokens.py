"""Texts to words, in any script."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from numpy.typing import NDArray

from densa._util.progress import step
from densa._util.threads import thread_map
from densa._util.types import Indices, Mask
from densa.encoding.text.ngrams import Block
from densa.io.values.cells import distinct_strings

_CHARACTERS_PER_BLOCK = 1 << 20

# Chinese, Japanese, Thai, Lao, Khmer and Burmese put no spaces between words, so each character is a token.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}ー]&&\p{L}]"
_SINGLE = rf"(?=[{_UNSPACED}\p{{Extended_Pictographic}}\p{{Regional_Indicator}}])\X"
_LETTER = rf"[[\p{{L}}\p{{M}}\u200c\u200d]--{_UNSPACED}]"
_WORD = rf"[{_LETTER}\p{{N}}\xad]"
_DROPPED = r"""[\d.;:!'’?,"()\[\]]"""  # noqa: RUF001

_is_single = regex.compile(_SINGLE, regex.V1).match
_drop_punctuation = regex.compile(_DROPPED, regex.V1).sub
_TERMINAL_COLOUR = regex.compile(r"\x1b\[[0-9;]*m")
_RESPELT = str.maketrans({"’": "'", "\xad": None, "\ufe0f": None, "\u0640": None})  # noqa: RUF001

# Arrow and `regex` must read these alike. Each gives way to its key, so a model still learns that there was one.
ADDRESSES = {
    "webaddress": r"(?i)(?:(?:https?|ftp)://|www\.|[a-z0-9.-]{1,64}\.(?:com|org|net|io|ly|me)/)[!-;=?-~]+",
    "emailaddress": r"(?i)[\p{Latin}0-9._%+'-]{1,64}@[\p{Latin}0-9-]+(?:\.[\p{Latin}0-9-]+)*\.[a-z]{2,}",
}
PRIVATE = ADDRESSES | {"longnumber": r"\p{Nd}(?:[ ().\xa0-]{0,2}\p{Nd}){6,}"}
_MAY_BE_PRIVATE = r"@|://|www\.|\.[a-z]{2,3}/|" + PRIVATE["longnumber"]

is_unspaced = regex.compile(_UNSPACED, regex.V1).match


@dataclass(frozen=True)
class Tokens:
    """Many texts as numbers: the symbols in `blocks` are positions in `words`."""

    words: list[str]
    blocks: list[Block]

    def numbered(self, numbers: NDArray[np.int32]) -> list[Block]:
        """Return the blocks with each word's number from `numbers` in place of its position."""
        return [(numbers[codes], starts) for codes, starts in self.blocks]

    def numbers_of_texts(self) -> Indices:
        """Give each text a number, which it shares with those that have the same words in the same order."""
        as_bytes = [
            pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, [None, *map(pa.py_buffer, (4 * starts, codes))])
            for codes, starts in self.blocks
        ]
        return distinct_strings(pa.chunked_array(as_bytes))[1]

    def characters(self) -> list[Block]:
        """Spell out the code points of each text's words, with a space before and after each."""
        spelt = np.frombuffer("".join(f" {word}" for word in self.words).encode("utf-32-le"), np.int32)
        ends = _offsets([len(word) + 1 for word in self.words])
        blocks = []
        for block in self.blocks:
            points, starts = _expand(block, spelt, ends)
            filled = np.diff(starts) > 0
            blocks.append((np.insert(points, starts[1:][filled], ord(" ")), starts + _offsets(filled)))
        return blocks


@dataclass(frozen=True)
class Tokeniser:
    """Finds tokens by a pattern, and respells each as the word that is counted. No token holds white space.

    Before that, whatever matches a pattern in `masks` is replaced by the word that is its key.
    """

    markup: tuple[str, ...]
    pattern: regex.Pattern[str]
    respell: Callable[[str], str]
    masks: dict[str, str] = field(default_factory=dict)

    def spans(self, text: str) -> list[tuple[str, int, int]]:
        """Find each word of `text`, with the start and the end of what it was made from."""
        text, found = self._blank(text), list[tuple[str, int, int]]()
        for word, pattern in self.masks.items():
            found += [(word, *match.span()) for match in regex.finditer(pattern, text)]
            # Unlike spaces, these can't join the digits on either side into one number.
            text = regex.sub(pattern, lambda match: "\n" * len(match[0]), text)
        found += [(self.respell(match[0]), *match.span()) for match in self.pattern.finditer(text)]
        return sorted((span for span in found if span[0]), key=lambda span: span[1])

    def __call__(self, texts: Sequence[str], without: frozenset[str]) -> Tokens:
        """Find the words that `spans` would, for all of `texts` at once, less those in `without`.

        Arrow cuts the texts at white space, so that the slow pattern sees each different piece only once.
        """
        sizes = _offsets([len(text) + 1 for text in texts])
        edges = [0, *np.flatnonzero(np.diff(sizes[:-1] // _CHARACTERS_PER_BLOCK)) + 1, len(texts)]

        def cut(rows: tuple[int, int]) -> tuple[pa.DictionaryArray, Indices]:
            encoded = [self._blank(text).encode(errors="replace").lower() for text in texts[slice(*rows)]]
            split = pc.ascii_split_whitespace(
                self._masked(pa.array(encoded, pa.large_binary()).view(pa.large_string()))
            )
            advance(len(encoded))
            return pc.dictionary_encode(split.flatten()), split.offsets.to_numpy().astype(np.int64)

        with step("Reading words", len(texts)) as advance:
            cuts = thread_map(cut, list(pairwise(edges)))
            pieces = pa.chunked_array([coded for coded, _ in cuts]).unify_dictionaries().chunks
            words, codes, ends = self._words_of(pieces[0].dictionary, without)
            blocks = [(coded.indices.to_numpy(), starts) for coded, (_, starts) in zip(pieces, cuts, strict=True)]
            return Tokens(words, thread_map(lambda block: _expand(block, codes, ends), blocks))

    def _masked(self, texts: pa.Array) -> pa.Array:
        if not self.masks:
            return texts
        some = texts.filter(rows := pc.match_substring_regex(texts, _MAY_BE_PRIVATE))
        for word, pattern in self.masks.items():
            some = pc.replace_substring_regex(some, pattern, f" {word} ")
        return pc.replace_with_mask(texts, rows, some) if len(some) else texts

    def _blank(self, text: str) -> str:
        for tag in self.markup if "<" in text else ():
            text = text.replace(tag, " " * len(tag))
        return _TERMINAL_COLOUR.sub(lambda code: " " * len(code[0]), text) if "\x1b" in text else text

    def _words_of(self, pieces: pa.Array, without: frozenset[str]) -> tuple[list[str], NDArray[np.int32], Indices]:
        """The words in sorted order, and the words of each piece: `codes[ends[i] : ends[i + 1]]`."""
        find = self.pattern.findall
        tokens: list[str] = []
        token_ends = [0]
        for piece in pieces.to_pylist():
            tokens += [piece] if piece.isalpha() and piece.isascii() else find(piece, concurrent=False)
            token_ends.append(len(tokens))
        coded = pc.dictionary_encode(pa.array(tokens, pa.large_string()))
        respelt = pa.array(map(self.respell, coded.dictionary.to_pylist()), pa.large_string())
        words = pc.unique(respelt).sort()
        words = words.filter(pc.invert(pc.is_in(words, pa.array(["", *without], pa.large_string()))))
        codes = pc.index_in(respelt, words).fill_null(-1).to_numpy()[coded.indices.to_numpy()]
        return words.to_pylist(), codes[codes >= 0], _offsets(codes >= 0)[token_ends]


def _offsets(lengths: Sequence[int] | Indices | Mask) -> Indices:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def _expand(block: Block, values: NDArray[np.int32], ends: Indices) -> Block:
    """Replace each symbol `k` by `values[ends[k] : ends[k + 1]]`."""
    symbols, starts = block
    firsts = ends[symbols]
    lengths = ends[1:][symbols] - firsts
    offsets = _offsets(lengths)
    return values[np.repeat(firsts - offsets[:-1], lengths) + np.arange(offsets[-1])], offsets[starts]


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
