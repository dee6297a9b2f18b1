"""Learn new tokens from counted text.

BPE is continued over the base's own tokenization, so every new merge ranks after all of the base's. Unigram and
WordPiece take the same merges as candidates. They need no intermediate merges, so only the candidates that the text
uses are kept.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count
from operator import attrgetter, itemgetter
from typing import cast

import numpy as np
from xxhash import xxh3_64_intdigest

from tokstat.extend.merges import learn_merges
from tokstat.extend.plan import Plan, counts_without
from tokstat.extend.target import Role, Target
from tokstat.extend.units import FIRST_SYMBOL, Alphabet, Chunks, count_ids, count_units
from tokstat.tokenizer.base import NewToken, Tokenizer

SURPLUS = {"bpe": 0.01, "unigram": 0.15, "wordpiece": 0.15}
"""How many more candidates than tokens are learned, since some turn out unreachable or unused."""
_UNK_COST = 1 << 32
_MARGIN, _SPREAD = 0.1, 0.04
"""For Unigram scores. Twice the spread is less than the margin, so a token beats any two that spell it."""


def missing_characters(base: Tokenizer, target: Target, characters: Mapping[str, int]) -> dict[bytes, list[int]]:
    """Find the target's characters that the base encodes as fallback bytes or UNK. No merge can build those."""
    if base.byte_level:
        return {}
    counts = Counter[str]()
    for character, uses in characters.items():
        for normal in filter(target.occurs_in, base.normalize(character)):
            counts[normal] += uses
    forms = (b"", b"##") if base.algorithm == "wordpiece" else (b"",)
    known = set(base.plain_pieces().values()) if base.algorithm == "wordpiece" else set(base.vocabulary.pieces)
    wanted = [form + character.encode() for character in sorted(counts) if counts[character] > 1 for form in forms]
    missing = [piece for piece in wanted if piece not in known]
    if base.algorithm == "wordpiece":
        spelled = [[base.vocabulary.unk_id or 0]] * len(missing)
    else:
        spelled = base.encode_pieces(missing) if missing else []
    return {piece: ids for piece, ids in zip(missing, spelled, strict=True) if ids}


class Candidates:
    """New tokens under provisional ids, each with the ids that it is made of."""

    def __init__(self, base: Tokenizer, first_id: int) -> None:
        self.base, self.first_id = base, first_id
        self.tokens: dict[int, NewToken] = {}
        self._pieces = base.plain_pieces()
        self._ids: dict[bytes, int | None] = {piece: id for id, piece in self._pieces.items()}
        self._ids |= {p: None for id, p in enumerate(base.vocabulary.pieces) if id not in self._pieces and len(p) > 1}
        self._scores = base.scores() if base.algorithm == "unigram" else []
        self._typical = float(np.median(self._scores or [0]))

    def add(self, piece: bytes, pieces: tuple[int, ...], parents: tuple[int, int] | None = None) -> int:
        id = self.first_id + len(self.tokens)
        self.tokens[id] = NewToken(id, piece, pieces, 0, parents, self._score(piece, pieces))
        self._pieces[id], self._ids[piece] = piece, id
        return id

    def merge(self, left: int | None, right: int | None) -> int | None:
        """Return the id of the two tokens joined, adding it if it is new. None if it would spell a special token."""
        if left is None or right is None:
            return None
        piece = self._pieces[left] + self._pieces[right].removeprefix(b"##")
        if piece in self._ids:
            return self._ids[piece]
        pieces = [id for part in (left, right) for id in (self.tokens[part].pieces if part in self.tokens else [part])]
        return self.add(piece, tuple(pieces), (left, right))

    def _score(self, piece: bytes, pieces: Sequence[int]) -> float | None:
        """Unigram: use the base's median score, which favours fewer tokens, or more if the pieces score higher.

        A hash spreads the scores to avoid ties, which SentencePiece and tokenizers may break in different ways.
        """
        if not self._scores:
            return None
        known = self.base.vocabulary.unk_id not in pieces and not self.base.vocabulary.partial[pieces[0]]
        to_beat = sum(self._scores[id] for id in pieces) + _MARGIN * (len(pieces) - 1) if known else -np.inf
        return float(np.float32(max(self._typical, to_beat) + _SPREAD * xxh3_64_intdigest(piece) / 2**64))


@dataclass(frozen=True)
class Learned:
    plan: Plan
    symbols: int
    """The number of symbols that the trainer read, after the counts were scaled down."""
    exhausted: bool
    """Whether the text ran out of pairs. If not, asking for more tokens would give more."""


def learn(
    empty: Plan, base: Tokenizer, chunks: Chunks, characters: Mapping[str, int], tokens: int, first_id: int
) -> Learned:
    """Fill the plan with up to `tokens` tokens, numbered from `first_id`. If too few are usable, learn more."""
    wanted = round(tokens * (1 + SURPLUS[base.algorithm])) + 20
    for factor in (1, 1.5, 2.5, 4):
        learned = _learn(empty, base, chunks, characters, tokens, first_id, round(wanted * factor))
        if learned.exhausted or len(learned.plan.tokens) == tokens:
            break
    return learned


def _learn(
    empty: Plan,
    base: Tokenizer,
    chunks: Chunks,
    characters: Mapping[str, int],
    tokens: int,
    first_id: int,
    wanted: int,
) -> Learned:
    target, candidates = Target(frozenset(empty.scripts), empty.phrases), Candidates(base, first_id)

    def planned(chosen: Sequence[NewToken]) -> Plan:
        return replace(empty, tokens=tuple(chosen))

    for piece, pieces in missing_characters(base, target, characters).items():
        candidates.add(piece, tuple(pieces))
    seeded = planned([*candidates.tokens.values()]).apply(base) if candidates.tokens else base
    units, alphabet = count_units(chunks, seeded, target)
    ids, savings = _whole_characters(candidates, alphabet)
    first_merge = first_id + len(candidates.tokens)
    merges, symbols = learn_merges(units, wanted)
    exhausted = len(merges) < wanted
    for left, right in merges:
        ids[left + right] = candidates.merge(*(ids.get(part, ord(part[0]) - FIRST_SYMBOL) for part in (left, right)))
    del units, alphabet, seeded, merges, ids

    plan = _counted(*_reachable(planned([*candidates.tokens.values()]), base), chunks)
    ordered = _in_order(plan.tokens, savings, first_merge)
    if base.algorithm == "bpe":
        chosen = _first(ordered, tokens)
        counts = counts_without(plan.tokens, {token.id for token in plan.tokens} - {token.id for token in chosen})
        plan = planned([token.recounted(counts[token.id]) for token in chosen])
        plan = _reachable(plan.renumbered(count(first_id)), base)[0]
    else:
        plan = planned([replace(token, parents=None) for token in _most_used(ordered, savings, tokens)])
        plan = _counted(*_reachable(plan.renumbered(count(first_id)), base), chunks)
    return Learned(plan.renumbered(count(first_id)), symbols, exhausted)


def _whole_characters(candidates: Candidates, alphabet: Alphabet) -> tuple[dict[str, int | None], dict[int, int]]:
    """Build each character from its bytes. Return each symbol's id, and the tokens that each character saves."""
    savings = {}
    for id, token in candidates.tokens.items():
        uses = int(alphabet.counts[FIRST_SYMBOL + id])
        if uses:  # a character that was UNK was lost, and fixing that matters more than any saving
            savings[id] = uses * (_UNK_COST if len(token.pieces) == 1 else len(token.pieces) - 1)
    ids: dict[str, int | None] = {}
    for symbol, run in sorted(alphabet.runs.items(), key=itemgetter(1)):
        uses = int(alphabet.counts[ord(symbol)])
        if uses > 1 and alphabet.roles[ord(symbol)] != Role.BARRIER:
            ids[symbol] = built = reduce(candidates.merge, run[1:], cast("int | None", run[0]))
            if built in candidates.tokens:
                savings[built] = uses
    return ids, savings


def _reachable(plan: Plan, base: Tokenizer) -> tuple[Plan, Tokenizer]:
    """Drop each token that the library does not produce from its own text, and the tokens merged from it."""
    while plan.tokens:
        tokenizer = plan.apply(base)
        spelled = tokenizer.encode_pieces([token.piece for token in plan.tokens])
        dropped: set[int] = set()
        for token, ids in zip(plan.tokens, spelled, strict=True):
            if ids != [token.id] or (base.algorithm == "bpe" and not dropped.isdisjoint(token.parents or ())):
                dropped.add(token.id)
        if not dropped:
            return plan, tokenizer
        plan = replace(plan, tokens=tuple(token for token in plan.tokens if token.id not in dropped))
    return plan, base


def _counted(plan: Plan, tokenizer: Tokenizer, chunks: Chunks) -> Plan:
    counts = count_ids(chunks, tokenizer, plan.size).tolist() if plan.tokens else []
    return replace(plan, tokens=tuple(token.recounted(counts[token.id]) for token in plan.tokens))


def _in_order(tokens: Sequence[NewToken], savings: Mapping[int, int], first_merge: int) -> list[NewToken]:
    """Keep the merges in the order learned. Insert each character after its parents, ranked by the tokens it saves."""
    waiting = {token.id: token for token in tokens}
    made = counts_without(tokens, waiting.keys())
    merges = [id for id in waiting if id >= first_merge]
    falling = sorted(-made[id] for id in merges)
    places = [(place, 0, id) for place, id in enumerate(merges)]
    places += [(bisect_left(falling, -saving), -saving, id) for id, saving in savings.items()]
    ordered = []

    def take(id: int) -> None:
        if token := waiting.pop(id, None):
            for parent in token.parents or ():
                take(parent)
            ordered.append(token)

    for _, _, id in sorted(places):
        take(id)
    return ordered


def _first(ordered: Sequence[NewToken], limit: int) -> list[NewToken]:
    """Take the first `limit` tokens. A partial character is taken only together with the whole character."""
    waiting = {token.id: token for token in ordered}
    chosen: list[NewToken] = []
    for token in (token for token in ordered if not token.partial):
        group = [token]
        while (parents := group[0].parents) and parents[0] in waiting and waiting[parents[0]].partial:
            group.insert(0, waiting[parents[0]])
        if len(chosen) + len(group) <= limit and waiting.keys().isdisjoint(group[0].parents or ()):
            chosen += [waiting.pop(member.id) for member in group]
    return chosen


def _most_used(ordered: Sequence[NewToken], characters: Container[int], limit: int) -> list[NewToken]:
    """Drop the least used tokens, keeping the order. Single characters stay, since other words need them."""
    used = [token for token in ordered if token.id in characters or token.count > 1]
    spare = sorted((token for token in reversed(used) if token.id not in characters), key=attrgetter("count"))
    dropped = {token.id for token in spare[: max(0, len(used) - limit)]}
    return [token for token in used if token.id not in dropped][:limit]
