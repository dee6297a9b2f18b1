"""Encodes chunks with the tokenizer's own library, so that each gets the tokens that it has inside its segment.

A chunk from inside a segment is put after an *anchor*, a one-letter word whose tokens are then left out. That way no
step of the tokenizer takes it for the start of a text.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tokstat.characters import CharacterTable
from tokstat.corpus.batch import Batch
from tokstat.measure.chunks import ChunkTexts
from tokstat.measure.encoding import DisagreementError, Encoding, ask, encode
from tokstat.measure.words import Indexes
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.cuts import CutRule
from tokstat.tokenizer.joined import ranges
from tokstat.tokenizer.vocabulary import Ids

_ANCHORS = "a1e.,"
_GROUP = 64
"""This many chunks go to the library as one text, which saves most of the cost of a call."""
_CONTEXT = 32
"""How many of a chunk's last characters are normalized to see how it ends."""


class UnsafeCutError(Exception):
    """The normalizer turns a chunk's last character, together with those before it, into one that is not solid."""


class _Tokens(NamedTuple):
    """Chunk `chunks[i]` has the `counts[i]` tokens from `first[i]`. Adding `shifts[i]` moves their offsets into it."""

    chunks: Indexes
    first: Indexes
    counts: Indexes
    shifts: Indexes
    ids: Indexes
    starts: Indexes
    ends: Indexes


class ChunkEncoder:
    def __init__(self, tokenizer: Tokenizer, rule: CutRule, anchor: str) -> None:
        self.tokenizer, self.rule, self._anchor = tokenizer, rule, anchor
        self._anchor_ids = tokenizer.ids([anchor]).flat
        self._opening = tokenizer.vocabulary.spell(self._anchor_ids)
        self._drops_spaces = b" " not in tokenizer.vocabulary.spell(tokenizer.ids([f"{anchor} {anchor}"]).flat)
        self._changes = CharacterTable.in_bulk(self._is_changed, np.uint8)

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> Self | None:
        """Return None if the tokenizer's text cannot be cut, or if there would be too few cuts to gain by it."""
        if not (rule := tokenizer.cut_rule) or rule.spans_words:
            return None
        for anchor in filter(rule.ends_solid, _ANCHORS):
            try:
                spelled = tokenizer.vocabulary.spell(tokenizer.ids([f"{anchor} {anchor}"]).flat)
            except Exception:  # noqa: BLE001 (tokenizers raises plain Exception if it has no token and no UNK)
                continue
            if spelled.replace(b" ", b"") == 2 * anchor.encode():
                return cls(tokenizer, rule, anchor)
        return None

    @cached_property
    def sign_rule(self) -> CutRule | None:
        rule = self.tokenizer.sign_rule
        return rule if rule and rule.ends_solid(self._anchor) else None

    def encode(self, chunks: ChunkTexts) -> Encoding:
        """Encode the chunks in groups, and one by one those that their tokens may not spell."""
        batch, alphabet = chunks.batch, chunks.alphabet
        grouped = self._in_groups(batch, chunks.joinable_without(alphabet[self._changes[alphabet] > 0]), _GROUP)
        is_left = np.ones(len(batch.texts), np.bool_)
        is_left[grouped.chunks] = False
        if not is_left.any():
            return Encoding(self.tokenizer, batch, *_in_order([grouped]), np.zeros(0, np.intp), lossless=True)
        alone, lost, lossless = self._one_by_one(chunks, np.flatnonzero(is_left))
        return Encoding(self.tokenizer, batch, *_in_order([grouped, alone]), lost, lossless)

    def _is_changed(self, characters: Sequence[str]) -> NDArray[np.bool_]:
        """Try each character in a chunk. This only saves time: a group whose text changes is encoded again."""
        probes = Batch("", [f" {character}{character}" for character in characters])
        is_changed = np.ones(len(characters), np.bool_)
        is_changed[self._in_groups(probes, np.arange(len(characters)), 1).chunks] = False
        return is_changed

    def _in_groups(self, batch: Batch, chosen: Indexes, size: int) -> _Tokens:
        """Encode `size` chunks at a time, and keep the groups that their tokens spell. Offsets follow from lengths."""
        tokenizer, vocabulary, gap = self.tokenizer, self.tokenizer.vocabulary, int(self._drops_spaces)
        texts = list(map(batch.texts.__getitem__, chosen.tolist()))
        groups = [self._anchor + "".join(texts[start : start + size]) for start in range(0, len(texts), size)]
        ids = ask(tokenizer, tokenizer.ids, Batch(batch.language, groups), range(len(groups)))
        running = np.zeros(len(ids.flat) + 1, np.intp)
        np.cumsum(vocabulary.text_lengths.take(ids.flat), out=running[1:])

        # Where each chunk should start and end in the tokens' joined text.
        lengths, group_of = np.diff(batch.starts).take(chosen) - 1 - gap, np.arange(len(chosen)) // size
        ends = np.cumsum(lengths)
        ends += (running.take(ids.bounds[:-1]) + len(self._opening) - (ends - lengths)[::size]).take(group_of)
        last = np.minimum(np.arange(1, len(groups) + 1) * size, len(chosen)) - 1
        is_spelled = ends.take(last) == running.take(ids.bounds[1:])
        if not tokenizer.verbatim:
            is_spelled &= self._spell_the_same(groups, ids)
        kept = np.flatnonzero(is_spelled.take(group_of))
        chosen, starts, ends = chosen.take(kept), (ends - lengths).take(kept), ends.take(kept)
        first, after = np.searchsorted(running, starts), np.searchsorted(running, ends)
        if (running.take(first) != starts).any():
            raise DisagreementError(tokenizer.name)
        shifts = batch.starts.take(chosen) + gap - starts
        return _Tokens(chosen, first, after - first, shifts, ids.flat, running[:-1], running[1:])

    def _spell_the_same(self, groups: list[str], ids: Ids) -> NDArray[np.bool_]:
        wanted = (group[1:].replace(" ", "") if self._drops_spaces else group[1:] for group in groups)
        pairs = zip(self.tokenizer.vocabulary.spell_each(ids), wanted, strict=True)
        return np.array([spelled == self._opening + text.encode() for spelled, text in pairs], np.bool_)

    def _one_by_one(self, chunks: ChunkTexts, chosen: Indexes) -> tuple[_Tokens, Indexes, bool]:
        """Encode each chunk as a segment. Also return the lost characters, and whether the tokens spell every chunk."""
        batch, is_inner = chunks.batch, ~chunks.is_first.take(chosen)
        pairs = zip(is_inner.tolist(), chosen.tolist(), strict=True)
        anchored = Batch(batch.language, [self._anchor * inner + batch.texts[chunk] for inner, chunk in pairs])
        found = encode(self.tokenizer, anchored)
        if not found.lossless and self.rule.normalizers:
            rules = map((None, self.rule, self.sign_rule).__getitem__, chunks.solidity.take(chosen).tolist())
            for rule, text in zip(rules, anchored.texts, strict=True):
                if rule and not rule.ends_solid(text[-_CONTEXT:]):
                    raise UnsafeCutError
        ids, size = found.ids, len(self._anchor_ids)
        opening = ids.flat.take(ids.bounds[:-1][is_inner, None] + np.arange(size), mode="clip")
        if (ids.counts[is_inner] < size).any() or (opening != self._anchor_ids).any():
            raise DisagreementError(self.tokenizer.name)
        first, shifts = ids.bounds[:-1] + size * is_inner, batch.starts.take(chosen) - anchored.starts[:-1] - is_inner
        tokens = _Tokens(chosen, first, ids.bounds[1:] - first, shifts, ids.flat, found.starts, found.ends)
        if not len(found.lost):
            return tokens, found.lost, found.lossless
        moves = batch.character_bounds.take(chosen) - anchored.character_bounds[:-1] - is_inner
        owners = np.searchsorted(anchored.character_bounds, found.lost, side="right") - 1
        return tokens, found.lost + moves.take(owners), False


def _in_order(parts: Sequence[_Tokens]) -> tuple[Ids, Indexes, Indexes]:
    """Return the ids, starts and ends of the tokens of all the parts, in the order of the chunks."""
    first, counts, shifts = np.empty((3, sum(len(part.chunks) for part in parts)), np.intp)
    before = 0
    for part in parts:
        first[part.chunks], counts[part.chunks], shifts[part.chunks] = part.first + before, part.counts, part.shifts
        before += len(part.ids)
    order, shifts = ranges(first, counts), np.repeat(shifts, counts)
    columns = zip(*((part.ids, part.starts, part.ends) for part in parts), strict=True)
    ids, starts, ends = (np.concatenate(column).take(order) for column in columns)
    return Ids(ids, np.concatenate([[0], np.cumsum(counts)])), starts + shifts, ends + shifts
