"""Cut counted text into units: runs of the base's tokens inside which new tokens may form.

A unit is a string with one private character for each token, which lets the tokenizers library's BPE trainer
continue the base's merges. A character that a byte-level base spells in several tokens is one symbol too.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from tokstat.extend.target import Role, Target
from tokstat.progress import progress
from tokstat.tokenizer.base import Tokenizer

FIRST_SYMBOL, SYMBOLS = 0x10000, 0x110000
_CHUNK, _CUT, _INSIDE = map(ord, "\n +")
_SPELLED_IN_BYTES = re.compile(r"[^\n ](?:\+.)+")
_GROUP_BYTES = 1 << 19
_END = b"\xff"
"""No UTF-8 text holds this byte."""


@dataclass(frozen=True)
class Chunks:
    """Counts of pieces of text that encode the same out of context: words with their space, or whole passages."""

    counts: Counter[bytes]
    size: int
    """The bytes of text that were counted."""

    def groups(self, description: str) -> Iterator[tuple[list[str], NDArray[np.int64]]]:
        total, items = sum(map(len, self.counts)), iter(self.counts.items())
        step = _GROUP_BYTES * len(self.counts) // max(total, 1) + 1
        with progress(description, len(self.counts), "") as advance:
            while group := dict(islice(items, step)):
                yield list(map(bytes.decode, group)), np.fromiter(group.values(), np.int64)
                advance(len(group))


def count_chunks(passages: Mapping[bytes, int], base: Tokenizer, phrases: bool, budget: int) -> Chunks:
    """Count passages in order until the distinct chunks reach `budget` bytes. That bounds the learner's memory."""
    counts, size, distinct = Counter[bytes](), 0, 0
    space = _END if base.adds_space or not base.keeps_spaces else _END + b" "

    def cut(text: bytes) -> list[bytes]:
        # Dropping commas and full stops changes no word, and leaves a third fewer distinct chunks to encode.
        return (text if phrases else text.replace(b", ", b" ").replace(b". ", b" ").replace(b" ", space)).split(_END)

    items = iter(passages.items())
    while distinct < budget and (group := dict(islice(items, 64))):
        before = len(counts)
        counts.update(cut(_END.join(group)))
        for passage, repeats in group.items():
            size += len(passage) * repeats
            for chunk in cut(passage) if repeats > 1 else ():
                counts[chunk] += repeats - 1
        distinct += sum(map(len, islice(reversed(counts), len(counts) - before)))
    return Chunks(counts, size)


@dataclass
class Alphabet:
    """The symbols: symbol `FIRST_SYMBOL + id` is a token, and those past the vocabulary are runs of partial tokens."""

    tokenizer: Tokenizer
    target: Target
    runs: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """The ids in each symbol that stands for several."""

    def __post_init__(self) -> None:
        self.counts = np.zeros(SYMBOLS, np.int64)
        self.roles = np.zeros(SYMBOLS, np.uint8)
        self.opens, self.closes, self._known = np.zeros((3, SYMBOLS), np.bool_)
        self._symbols: dict[str, str] = {}
        self._plain = self.tokenizer.plain_pieces()

    def ids(self, symbol: str) -> tuple[int, ...]:
        return self.runs.get(symbol) or (ord(symbol) - FIRST_SYMBOL,)

    def symbol_for(self, found: re.Match[str]) -> str:
        if symbol := self._symbols.get(run := found[0]):
            return symbol
        code = FIRST_SYMBOL + len(self.tokenizer.vocabulary.pieces) + len(self.runs)
        if code >= SYMBOLS:
            return " "
        self._symbols[run], self.runs[chr(code)] = chr(code), tuple(ord(token) - FIRST_SYMBOL for token in run[::2])
        return chr(code)

    def count(self, codes: NDArray[np.uint32], weights: NDArray[np.int64]) -> None:
        np.add.at(self.counts, codes, weights)
        for code in np.unique(codes[~self._known[codes] & (codes >= FIRST_SYMBOL)]).tolist():
            ids, self._known[code] = self.ids(chr(code)), True
            if not all(id in self._plain for id in ids):
                continue
            text = b"".join(self.tokenizer.vocabulary.pieces[id] for id in ids).decode(errors="replace")
            # Bytes are joined only into a character of the target script, so that other scripts' stay as they are.
            if len(ids) == 1 or self.target.occurs_in(text.removeprefix(" ")[:1]):
                self.roles[code] = self.target.role(text)
                self.opens[code], self.closes[code] = self.target.opens(text), self.target.closes(text)


def _text(codes: NDArray[np.integer]) -> str:
    return codes.astype("<u4").tobytes().decode("utf-32-le")


def count_units(chunks: Chunks, tokenizer: Tokenizer, target: Target) -> tuple[dict[str, int], Alphabet]:
    """Count the units of two symbols or more. In each adjacent pair, at least one is in the target script."""
    alphabet, units = Alphabet(tokenizer, target), dict[str, int]()
    inside = np.array([piece[:1] >= b"\x80" and piece[0] < 0xC0 for piece in tokenizer.vocabulary.pieces])
    inside &= tokenizer.byte_level
    for texts, counts in chunks.groups("encoding with the base"):
        ids, opens = tokenizer.pretokenize(texts)
        marks = np.where(opens, _CUT, np.where(inside[ids.flat], _INSIDE, 0))
        marks[ids.bounds[:-1][ids.counts > 0]] = _CHUNK
        marked = np.column_stack([marks, ids.flat + FIRST_SYMBOL]).ravel()
        text = _text(marked[marked > 0])
        text = _SPELLED_IN_BYTES.sub(alphabet.symbol_for, text) if "+" in text else text
        codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
        weights = counts[ids.counts > 0][np.cumsum(codes == _CHUNK) - 1]
        alphabet.count(codes, weights)

        roles, left, right = alphabet.roles[codes], codes[:-1], codes[1:]
        joined = (np.minimum(roles[:-1], roles[1:]) >= Role.GLUE) & (np.maximum(roles[:-1], roles[1:]) == Role.WORD)
        joined &= ~alphabet.closes[left] & ~alphabet.opens[right]
        edges = np.flatnonzero(np.diff(joined, prepend=False, append=False))
        starts, ends = edges[::2], edges[1::2] + 1
        for start, end, weight in zip(starts.tolist(), ends.tolist(), weights[starts].tolist(), strict=True):
            units[text[start:end]] = units.get(text[start:end], 0) + weight
    return units, alphabet


def count_ids(chunks: Chunks, tokenizer: Tokenizer, size: int) -> NDArray[np.int64]:
    """How often each id occurs in the counted text."""
    totals = np.zeros(size, np.int64)
    for texts, counts in chunks.groups("counting the new tokens"):
        ids = tokenizer.word_ids(texts)
        np.add.at(totals, ids.flat, np.repeat(counts, ids.counts))
    return totals
