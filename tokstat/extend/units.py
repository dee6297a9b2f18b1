"""Cut chunks into units: runs of the base's tokens inside which new tokens may form.

A unit is a string with one private character for each token, which lets the tokenizers library's BPE trainer
continue the base's merges. A character that a byte-level base spells in several tokens is one symbol too.
"""

import re
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tokstat.extend.chunks import Chunks
from tokstat.extend.numbering import Numbering
from tokstat.extend.target import Role, Target
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.vocabulary import Ids

FIRST_SYMBOL, SYMBOLS = 0x10000, 0x110000
DAMPING = 0.4
"""A unit's count in each document is raised to this power."""
_CHUNK, _CUT, _INSIDE = map(ord, "\n +")
_SPELLED_IN_BYTES = re.compile(r"[^\n ](?:\+.)+")


@dataclass
class Alphabet:
    """The symbols: symbol `FIRST_SYMBOL + id` is a token, and those past the vocabulary are runs of partial tokens."""

    tokenizer: Tokenizer
    target: Target
    runs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """The ids in each symbol that stands for a character in bytes."""
    spaced: dict[str, str] = field(default_factory=dict)
    """For phrases: the symbols that stand for a space and a letter's symbol, each with that symbol."""

    def __post_init__(self) -> None:
        self.counts = np.zeros(SYMBOLS, np.float64)
        self.roles, self.systems = np.zeros((2, SYMBOLS), np.uint8)
        self.opens, self.closes, self._follows_space, self._known = np.zeros((4, SYMBOLS), np.bool_)
        self._symbols: dict[str, str] = {}
        self._plain = self.tokenizer.plain_pieces()
        self.space = next((id for id, piece in self._plain.items() if piece == b" "), None)

    def ids(self, symbol: str) -> tuple[int, ...]:
        return self.runs.get(symbol) or (ord(symbol) - FIRST_SYMBOL,)

    def _free_symbol(self) -> str | None:
        code = FIRST_SYMBOL + len(self.tokenizer.vocabulary.pieces) + len(self.runs) + len(self.spaced)
        return chr(code) if code < SYMBOLS else None

    def symbol_for(self, found: re.Match[str]) -> str:
        if symbol := self._symbols.get(run := found[0]):
            return symbol
        if not (symbol := self._free_symbol()):
            return " "
        self._symbols[run], self.runs[symbol] = symbol, tuple(ord(token) - FIRST_SYMBOL for token in run[::2])
        return symbol

    def bind_spaces(self, codes: NDArray[np.uint32]) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
        """Make one symbol of a bare space and the letter after it. Returns the codes, and where each was before.

        A phrase cannot cross a bare space, and some bases leave one before every word of the target script.
        """
        if self.space is None:
            return codes, np.arange(len(codes))
        after = np.flatnonzero((codes[:-1] == FIRST_SYMBOL + self.space) & self._follows_space[codes[1:]]) + 1
        letters, which = np.unique(codes[after], return_inverse=True)
        bound = codes.copy()
        bound[after] = np.array(list(map(self._with_space, letters.tolist())), np.uint32)[which]
        kept = np.delete(np.arange(len(codes)), after - 1)
        return bound[kept], kept

    def _with_space(self, letter: int) -> int:
        key = f" {chr(letter)}"
        if key not in self._symbols and (symbol := self._free_symbol()):
            self._symbols[key], self.spaced[symbol] = symbol, chr(letter)
            for table in (self.roles, self.systems, self.closes, self._known):
                table[ord(symbol)] = table[letter]
        return ord(self._symbols.get(key, " "))

    def count(self, codes: NDArray[np.uint32], weights: NDArray[np.float64]) -> None:
        np.add.at(self.counts, codes, weights)
        for code in np.unique(codes[~self._known[codes] & (codes >= FIRST_SYMBOL)]).tolist():
            ids, self._known[code] = self.ids(chr(code)), True
            if not all(id in self._plain for id in ids):
                continue
            text = b"".join(self.tokenizer.vocabulary.pieces[id] for id in ids).decode(errors="replace")
            # Bytes are joined only into a character of the target script, so that other scripts' stay as they are.
            if len(ids) == 1 or self.target.occurs_in(text.removeprefix(" ")[:1]):
                self.roles[code], self.systems[code] = self.target.role(text), self.target.system_of(text)
                self.opens[code], self.closes[code] = self.target.opens(text), self.target.closes(text)
                self._follows_space[code] = self.target.follows_space(text)

    def joins(self, codes: NDArray[np.uint32]) -> NDArray[np.bool_]:
        """For each pair of neighbours, whether a new token may hold both."""
        roles, left, right = self.roles[codes], codes[:-1], codes[1:]
        joined = (np.minimum(roles[:-1], roles[1:]) >= Role.GLUE) & (np.maximum(roles[:-1], roles[1:]) == Role.WORD)
        joined &= ~self.closes[left] & ~self.opens[right]
        if len(self.target.systems) > 1:
            # A letter joins nothing before it if the last letter, across any hyphen or comma, is in another script.
            letters = np.flatnonzero((roles != Role.GLUE) | self.opens[codes])
            systems = self.systems[codes[letters]] * (roles[letters] == Role.WORD)
            changes = (systems[1:] != systems[:-1]) & (systems[:-1] > 0)
            joined[letters[1:][changes] - 1] = False
        tripled = np.flatnonzero((left[:-1] == right[:-1]) & (left[:-1] == right[1:]))
        joined[tripled] = joined[tripled + 1] = False
        return np.asarray(joined)


@dataclass(frozen=True)
class Units:
    """The distinct units of two symbols or more. In each adjacent pair, at least one is in the target script."""

    texts: list[str]
    in_chunks: Ids
    """For each chunk, the indexes of its units."""
    symbols: float
    """The length of the whole text in symbols, with those outside any unit."""

    def totals(self, chunks: Chunks, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """How often each unit occurs. `weights` has a factor for each language."""
        counts = np.repeat(chunks.totals(weights), self.in_chunks.counts)
        return np.asarray(np.bincount(self.in_chunks.flat, counts, len(self.texts)), np.float64)

    def damped(self, chunks: Chunks, weights: NDArray[np.float64]) -> NDArray[np.int64]:
        """Add up each unit's damped counts in the documents. `weights` has a factor for each language.

        Sums are rounded up, so that only a unit that was seen once counts as once.
        """
        sums, by_document = np.zeros(len(self.texts)), weights[chunks.language_of]
        for found in chunks.occurrences.of_parts(self.in_chunks):
            np.add.at(sums, found.items, found.counts**DAMPING * by_document[found.documents])
        return np.ceil(sums - 1e-6).astype(np.int64)


def as_text(codes: NDArray[np.integer]) -> str:
    return codes.astype("<u4").tobytes().decode("utf-32-le")


def as_codes(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def find_units(chunks: Chunks, alphabet: Alphabet, weights: NDArray[np.float64]) -> Units:
    """Cut the chunks into units, and add their symbols to the alphabet's counts. `weights` is by language."""
    tokenizer, numbering = alphabet.tokenizer, Numbering[str](None)
    inside = np.array([piece[:1] >= b"\x80" and piece[0] < 0xC0 for piece in tokenizer.vocabulary.pieces])
    inside &= tokenizer.byte_level
    sizes, totals, symbols = [], chunks.totals(weights), float(chunks.dropped @ weights)
    for place, texts in chunks.groups("encoding with the base"):
        ids, opens = tokenizer.pretokenize(texts)
        marks = np.where(opens, _CUT, np.where(inside[ids.flat], _INSIDE, 0))
        marks[ids.bounds[:-1][ids.counts > 0]] = _CHUNK
        marked = np.column_stack([marks, ids.flat + FIRST_SYMBOL]).ravel()
        text = as_text(marked[marked > 0])
        text = _SPELLED_IN_BYTES.sub(alphabet.symbol_for, text) if "+" in text else text
        codes = as_codes(text)
        owners = np.flatnonzero(ids.counts)[np.cumsum(codes == _CHUNK) - 1]
        alphabet.count(codes, totals[place][owners])
        if alphabet.target.phrases:
            plain, (codes, places) = codes, alphabet.bind_spaces(codes)
            text, owners, is_bound = as_text(codes), owners[places], codes != plain[places]
            alphabet.count(codes[is_bound], totals[place][owners[is_bound]])
        symbols += totals[place][owners[codes >= FIRST_SYMBOL]].sum()

        edges = np.flatnonzero(np.diff(alphabet.joins(codes), prepend=False, append=False))
        starts, ends = edges[::2], edges[1::2] + 1
        numbering.add([text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)])
        sizes.append(np.bincount(owners[starts], minlength=len(texts)))
    units, found = numbering.finish()
    return Units(units, Ids(found.astype(np.intp), np.cumsum(np.concatenate([[0], *sizes]))), symbols)
