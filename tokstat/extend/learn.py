"""Learn new tokens from counted text.

BPE is continued over the base's own tokenization, so every new merge ranks after all of the base's. Unigram and
WordPiece take the same merges as candidates. They need no intermediate merges, so only the candidates that the text
uses are kept.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count
from operator import itemgetter
from typing import cast

import numpy as np

from tokstat.errors import TokstatError
from tokstat.extend import llama_cpp
from tokstat.extend.candidates import Bars, Candidates
from tokstat.extend.chunks import Chunks
from tokstat.extend.merges import Feed, learn_merges
from tokstat.extend.plan import Plan, counts_without
from tokstat.extend.probe_cost import cut_between, estimate_cost
from tokstat.extend.reachable import Reachable
from tokstat.extend.selection import first_tokens, in_order, most_used, words_first
from tokstat.extend.target import Role, Target
from tokstat.extend.units import FIRST_SYMBOL, Alphabet, find_units
from tokstat.extend.usage import Usage, count_usage
from tokstat.extend.word_lists import named
from tokstat.tokenizer.base import NewToken, Tokenizer

SURPLUS = {"bpe": 0.01, "unigram": 0.15, "wordpiece": 0.15}
"""How many more candidates than tokens are learned, since some turn out unreachable or unused."""
_UNK_COST = 1 << 32
_OTHER_SYMBOL = "."
"""Stands for the steering text's tokens that are in no unit."""


@dataclass(frozen=True)
class Request:
    """What to learn, and from what."""

    empty: Plan
    """The plan to fill. It has no pattern: `base` is already widened."""
    base: Tokenizer
    tokens: int
    first_id: int
    chunks: Chunks
    """The training text."""
    characters: Mapping[str, int]
    thinned: Chunks | None = None
    """For phrases, the text that the merges are learned from."""
    steering: Sequence[Chunks] = ()
    """For parity, the steering text of each of the chunks' languages."""
    required: Mapping[bytes, str] = field(default_factory=dict)
    """The tokens that must be made, each with its word."""
    excluded: frozenset[bytes] = frozenset()
    keep_probe: bool = False
    """Whether to leave the ids of llama.cpp's probe text as they are, where that costs little."""

    def plan_of(self, tokens: Sequence[NewToken]) -> Plan:
        return replace(self.empty, tokens=tuple(tokens))

    @property
    def target(self) -> Target:
        return Target(frozenset(self.empty.scripts), self.empty.phrases)


@dataclass(frozen=True)
class Learned:
    plan: Plan
    symbols: int
    """The number of symbols that the trainer read, after the counts were damped and scaled down."""
    exhausted: bool
    """Whether the text ran out of pairs. If not, asking for more tokens would give more."""
    probe_cost: float | None = None
    """How many more tokens the text takes if the probe text keeps its ids, where that was estimated."""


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


class _Learner:
    """The request's text as units, from which plans are learned."""

    def __init__(self, request: Request) -> None:
        self.request, base, chunks = request, request.base, request.thinned or request.chunks
        twice = Counter(b"".join(request.required).decode() * 2)
        self.characters = missing_characters(base, request.target, twice + Counter(request.characters))
        seeds = self._candidates(Bars()).tokens.values()
        self.seeded = request.plan_of([*seeds]).apply(base) if seeds else base
        self.reachable = Reachable(base, request.target)
        self.alphabet = Alphabet(self.seeded, request.target)
        weights = np.array([text.weight for text in request.empty.counted])
        units = find_units(chunks, self.alphabet, weights)
        self.units, self.uses, self.symbols = units.texts, units.totals(chunks, weights), units.symbols
        self.counts = [units.damped(chunks, one) for one in (np.diag(weights) if request.steering else [weights])]
        own_counts = self.alphabet.counts.copy()  # the steering text must not decide which characters are added
        self.steering = list(map(self._steering, request.steering))
        self.alphabet.counts = own_counts

    def _candidates(self, bars: Bars) -> Candidates:
        candidates = Candidates(self.request.base, self.request.first_id, bars)
        for piece, pieces in self.characters.items():
            candidates.add(piece, tuple(pieces))
        return candidates

    def _steering(self, chunks: Chunks) -> Feed:
        units = find_units(chunks, self.alphabet, np.ones(1))
        counts = units.totals(chunks, np.ones(1)).astype(np.int64).tolist()
        others = round(units.symbols) - sum(len(unit) * uses for unit, uses in zip(units.texts, counts, strict=True))
        return [*units.texts, _OTHER_SYMBOL], [*counts, others]

    def learn(self, units: list[str], barred: frozenset[bytes] = frozenset()) -> Learned:
        """Learn a few more candidates than tokens. If too few are usable, learn more."""
        request = self.request
        wanted = round(request.tokens * (1 + SURPLUS[request.base.algorithm])) + 20 + 2 * len(request.excluded)
        # Weights above 1 make the trainer take pairs that were seen once, and there may be very many of those.
        is_weighted = any(text.weight > 1 for text in request.empty.counted)
        for factor in (1, 2, 4, 16, 64) if is_weighted else (1, 1.5, 2.5, 4):
            learned = self._learn(units, Bars(request.excluded, barred), round(wanted * factor))
            if learned.exhausted or len(learned.plan.tokens) == request.tokens:
                break
        return learned

    def _learn(self, units: list[str], bars: Bars, wanted: int) -> Learned:
        request, candidates = self.request, self._candidates(bars)
        ids, savings = _whole_characters(candidates, self.alphabet)
        first_merge = request.first_id + len(candidates.tokens)
        merges, symbols = learn_merges(units, self.counts, wanted, self.steering)
        exhausted = len(merges) < wanted
        for left, right in merges:
            first, second = ids.get(left, ord(left[0]) - FIRST_SYMBOL), ids.get(right, ord(right[0]) - FIRST_SYMBOL)
            ids[left + right] = candidates.merge(first, second)
        del merges, ids

        plan, tokenizer = self.reachable(request.plan_of([*candidates.tokens.values()]))
        if request.required:
            candidates.keep(plan.tokens)
            pieces = list(request.required)
            candidates.require(dict(zip(pieces, tokenizer.encode_pieces(pieces), strict=True)), request.target)
            plan, tokenizer = self.reachable(request.plan_of([*candidates.tokens.values()]))
        del candidates
        usage = count_usage(plan, tokenizer, request.chunks)
        del tokenizer
        ordered = in_order(usage.plan.tokens, usage.weighted, savings, first_merge, self.alphabet.space)
        if request.base.algorithm == "bpe":
            if request.required and request.target.phrases:
                plan = request.plan_of(words_first(ordered)).renumbered(count(request.first_id))
                usage = count_usage(*self.reachable(plan), request.chunks)
                ordered = list(usage.plan.tokens)
            plan, tokenizer = self._first_reachable(usage, ordered)
        else:
            chosen = [
                replace(token, parents=None) for token in most_used(ordered, usage.weighted, savings, request.tokens)
            ]
            plan, tokenizer = self.reachable(request.plan_of(chosen).renumbered(count(request.first_id)))
            plan = count_usage(plan, tokenizer, request.chunks).plan
        _check_required(request, plan, tokenizer)
        return Learned(plan.renumbered(count(request.first_id)), symbols, exhausted)

    def _first_reachable(self, usage: Usage, ordered: Sequence[NewToken]) -> tuple[Plan, Tokenizer]:
        """BPE: choose the tokens. A few may be out of reach in their final order, and the next ones then move up."""
        uses = counts_without(usage.plan.tokens, usage.weighted)
        while True:
            chosen = usage.plan.only(first_tokens(ordered, uses, self.request.tokens))
            plan, tokenizer = self.reachable(chosen.renumbered(count(self.request.first_id)))
            kept = {token.piece for token in plan.tokens}
            if not (lost := [token.id for token in chosen.tokens if token.piece not in kept and uses[token.id]]):
                return plan, tokenizer
            for id in lost:
                uses[id] = 0


def learn(request: Request) -> Learned:
    """Fill the plan with up to `request.tokens` tokens."""
    learner = _Learner(request)
    # A character that the base loses to UNK matters more than the probe text's ids.
    if not request.keep_probe or llama_cpp.probe_ids(learner.seeded) != llama_cpp.probe_ids(request.base):
        return learner.learn(learner.units)
    probe = llama_cpp.read_probe(request.base)
    if not probe.pieces.isdisjoint(request.required):
        return learner.learn(learner.units)
    cut, counts = cut_between(learner.units, learner.alphabet, probe.pairs), np.sum(learner.counts, 0)
    cost = estimate_cost(
        learner.units, cut, learner.alphabet, counts, learner.uses, learner.symbols, request.tokens, llama_cpp.MAX_COST
    )
    units, barred = (
        (learner.units, frozenset[bytes]()) if (cost or 0) > llama_cpp.MAX_COST else (cut.texts, probe.pieces)
    )
    del cut
    learned = learner.learn(units, barred)
    return replace(learned, probe_cost=cost)


def _whole_characters(candidates: Candidates, alphabet: Alphabet) -> tuple[dict[str, int | None], dict[int, float]]:
    """Build each character from its bytes, and each spaced letter. Return each symbol's id, and what each saves."""
    savings = {}
    for id, token in candidates.tokens.items():
        uses = float(alphabet.counts[FIRST_SYMBOL + id])
        if uses:  # a character that was UNK was lost, and fixing that matters more than any saving
            savings[id] = uses * (_UNK_COST if len(token.pieces) == 1 else len(token.pieces) - 1)
    ids: dict[str, int | None] = {}
    for symbol, run in sorted(alphabet.runs.items(), key=itemgetter(1)):
        uses, ids[symbol] = float(alphabet.counts[ord(symbol)]), None
        if uses > 1 and alphabet.roles[ord(symbol)] != Role.BARRIER:
            ids[symbol] = built = reduce(candidates.merge, run[1:], cast("int | None", run[0]))
            if built in candidates.tokens:
                savings[built] = uses
    for symbol, letter in sorted(alphabet.spaced.items(), key=lambda item: alphabet.ids(item[1])):
        uses = float(alphabet.counts[ord(symbol)])
        after = ids.get(letter, ord(letter) - FIRST_SYMBOL) if uses > 1 else None
        ids[symbol] = built = candidates.merge(alphabet.space, after)
        if built in candidates.tokens:
            savings[built] = uses
    return ids, savings


def _check_required(request: Request, plan: Plan, tokenizer: Tokenizer) -> None:
    if len(plan.tokens) > request.tokens:
        raise TokstatError(
            f"--require: these words take {len(plan.tokens):,} new tokens, with the steps that lead to them, and "
            f"there is room for {request.tokens:,}. Raise --tokens, or shorten the list. Nothing was written."
        )
    pieces = list(request.required)
    whole = set(tokenizer.plain_pieces().values()) if pieces and tokenizer.looks_up_words else ()
    found = zip(pieces, tokenizer.encode_pieces(pieces) if pieces else (), strict=True)
    unk = [tokenizer.vocabulary.unk_id] if pieces else []
    if failed := [
        request.required[piece] for piece, ids in found if (len(ids) > 1 or ids == unk) and piece not in whole
    ]:
        raise TokstatError(
            f"--require: no merges make a single token of {named(list(dict.fromkeys(failed)))}. Such a word holds a "
            f"sign that {request.base.name} cannot merge, or is reached only through a word of --exclude. Take it off "
            "the list. Nothing was written."
        )
