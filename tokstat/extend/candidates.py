"""The tokens that may be added, under provisional ids, and the rules for what never becomes a token."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, count, pairwise

import numpy as np
from xxhash import xxh3_64_intdigest

from tokstat.extend.target import COMMAS, FULL_STOPS, Target
from tokstat.tokenizer.base import NewToken, Tokenizer

_MARGIN, _SPREAD = 0.1, 0.04
"""For Unigram scores. Twice the spread is less than the margin, so a token beats any two that spell it."""
_REPEATED_LETTER = re.compile(r"\A(?: |##)?(\w)\1\1\Z|(\w)\2\2\2")
_PUNCTUATION = "".join(COMMAS | FULL_STOPS)


@dataclass(frozen=True)
class Bars:
    """What never becomes a token. Nor does a longer token that would be merged from it."""

    words: frozenset[bytes] = frozenset()
    """The words of `--exclude`. They are barred inside phrases too."""
    pieces: frozenset[bytes] = frozenset()

    def excludes(self, piece: bytes) -> bool:
        if not self.words:
            return False
        text = piece.decode(errors="replace").strip().strip(_PUNCTUATION)
        parts = (part.strip(_PUNCTUATION).encode() for part in [text, *text.split()])
        return piece.strip() in self.words or not self.words.isdisjoint(parts)

    def bars(self, piece: bytes) -> bool:
        """A letter three times over is barred, and so is any token with a letter four times in a row."""
        repeats = _REPEATED_LETTER.search(piece.decode(errors="replace"))
        return piece in self.pieces or bool(repeats) or self.excludes(piece)


class Candidates:
    """New tokens under provisional ids, each with the ids that it is made of."""

    def __init__(self, base: Tokenizer, first_id: int, bars: Bars) -> None:
        self.base, self.bars, self._free_ids = base, bars, count(first_id)
        self.tokens: dict[int, NewToken] = {}
        self._pieces, self._continuation = base.plain_pieces(), b"##" if base.algorithm == "wordpiece" else b""
        self._ids: dict[bytes, int | None] = {piece: id for id, piece in self._pieces.items()}
        self._ids |= {p: None for id, p in enumerate(base.vocabulary.pieces) if id not in self._pieces and len(p) > 1}
        self._scores = base.scores() if base.algorithm == "unigram" else []
        self._typical = float(np.median(self._scores or [0]))

    def add(self, piece: bytes, pieces: tuple[int, ...], parents: tuple[int, int] | None = None) -> int:
        id = next(self._free_ids)
        self.tokens[id] = NewToken(id, piece, pieces, 0, parents, self._score(piece, pieces))
        self._pieces[id], self._ids[piece] = piece, id
        return id

    def keep(self, tokens: Iterable[NewToken]) -> None:
        """Forget all the other candidates."""
        for id in self.tokens.keys() - {token.id for token in tokens}:
            del self._ids[self.tokens.pop(id).piece]

    def _joined(self, left: int, right: int) -> bytes:
        return self._pieces[left] + self._pieces[right].removeprefix(self._continuation)

    def merge(self, left: int | None, right: int | None, barred_too: bool = False) -> int | None:
        """Return the id of the two tokens joined, adding it if it is new. None if it is barred or a special token."""
        if left is None or right is None:
            return None
        piece = self._joined(left, right)
        if piece in self._ids:
            return self._ids[piece]
        if not barred_too and self.bars.bars(piece):
            return None
        return self.add(piece, self._spelling(left) + self._spelling(right), (left, right))

    def _spelling(self, id: int) -> tuple[int, ...]:
        return self.tokens[id].pieces if id in self.tokens else (id,)

    def require(self, words: Mapping[bytes, list[int]], target: Target) -> None:
        """Add the merges that finish each word, given its ids so far. They rank last, so they change little else."""
        added: dict[tuple[int, int], int] = {}
        for piece, ids in words.items():
            while len(ids) > 1 and self._pieces.keys() >= set(ids):
                known = [(added[pair], at) for at, pair in enumerate(pairwise(ids)) if pair in added]
                at = min(known)[1] if known else self._next_pair(piece, ids, target)
                if at is None or (id := self.merge(ids[at], ids[at + 1], barred_too=True)) is None:
                    break
                added[ids[at], ids[at + 1]] = id
                ids = [*ids[:at], id, *ids[at + 2 :]]
            if len(ids) == 1 and ids[0] in self.tokens:
                self.tokens[ids[0]] = replace(self.tokens[ids[0]], required=True)

    def _next_pair(self, word: bytes, ids: Sequence[int], target: Target) -> int | None:
        """Choose the next merge in a word. Its result holds a target letter, or the start of the first one."""
        text = word.decode()
        first = len(text[: next(at for at, letter in enumerate(text) if target.occurs_in(letter))].encode())
        ends = accumulate(len(self._pieces[id]) for id in ids)
        start = min(next(at for at, end in enumerate(ends) if end > first), len(ids) - 2)
        joined = {at: self._joined(*pair) for at, pair in enumerate(pairwise(ids))}
        texts = {at: piece.decode(errors="replace") for at, piece in joined.items()}
        others = [at for at, text in texts.items() if target.occurs_in(text) and "\ufffd" not in text]
        allowed = [at for at in (start, *others) if not self.bars.excludes(joined[at])]
        return min(allowed, key=lambda at: self.bars.bars(joined[at]), default=None)

    def _score(self, piece: bytes, pieces: Sequence[int]) -> float | None:
        """Unigram: use the base's median score, which favours fewer tokens, or more if the pieces score higher.

        A hash spreads the scores to avoid ties, which SentencePiece and tokenizers may break in different ways.
        """
        if not self._scores:
            return None
        known = self.base.vocabulary.unk_id not in pieces and not self.base.vocabulary.partial[pieces[0]]
        to_beat = sum(self._scores[id] for id in pieces) + _MARGIN * (len(pieces) - 1) if known else -np.inf
        return float(np.float32(max(self._typical, to_beat) + _SPREAD * xxh3_64_intdigest(piece) / 2**64))
