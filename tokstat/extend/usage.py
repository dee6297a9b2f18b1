"""Count how the training text uses a plan's tokens: how often, in how many documents, and in which language."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tokstat.extend.chunks import Chunks
from tokstat.extend.plan import Plan
from tokstat.tokenizer.base import NewToken, Tokenizer
from tokstat.tokenizer.vocabulary import Ids


@dataclass(frozen=True)
class Usage:
    plan: Plan
    """With its tokens' `count`, `documents` and `language`, and the `tokens` of each counted text."""
    weighted: Mapping[int, float]
    """By id, a token's uses, alone or inside a longer new token, with each language's weight."""


def _new_tokens_in(chunks: Chunks, tokenizer: Tokenizer, places: NDArray[np.int32]) -> tuple[Ids, NDArray[np.intp]]:
    """Return each chunk's new tokens, as places in the plan, and its length in all tokens."""
    found, sizes, lengths = [], [], []
    for _, texts in chunks.groups("counting the new tokens"):
        ids = tokenizer.word_ids(texts)
        new = places[ids.flat]
        found.append(new[new >= 0])
        sizes.append(np.diff(np.concatenate([[0], np.cumsum(new >= 0)])[ids.bounds]))
        lengths.append(ids.counts)
    return Ids(np.concatenate(found), np.cumsum(np.concatenate([[0], *sizes]))), np.concatenate(lengths)


def _with_ancestors(tokens: Sequence[NewToken], are_merged: bool) -> Ids:
    """For each token, its own place in the plan and those of the new tokens that it is merged from."""
    family: dict[int, list[int]] = {}
    for place, token in enumerate(tokens):
        left, right = token.parents if are_merged and token.parents else (-1, -1)
        family[token.id] = [place, *family.get(left, ()), *family.get(right, ())]
    return Ids.of(list(family.values()))


def count_usage(plan: Plan, tokenizer: Tokenizer, chunks: Chunks) -> Usage:
    """Encode the chunks with `tokenizer`, which is the plan applied to its base."""
    tokens, found = plan.tokens, chunks.occurrences
    places = np.full(max(plan.size, len(tokenizer.vocabulary.pieces)), -1, np.int32)
    places[[token.id for token in tokens]] = np.arange(len(tokens))
    new, lengths = _new_tokens_in(chunks, tokenizer, places)
    family = _with_ancestors(tokens, plan.base.algorithm == "bpe")
    counts, documents = np.zeros((2, len(tokens)), np.int64)
    by_language = np.zeros((len(chunks.languages), len(tokens)), np.float32)
    for used in found.of_parts(new):
        np.add.at(counts, used.items, used.counts.astype(np.int64))
        for held in used.of_parts(family):
            documents += np.bincount(held.items, minlength=len(tokens))
            cells = chunks.language_of[held.documents] * len(tokens) + held.items
            np.add.at(by_language.ravel(), cells, held.counts.astype(np.float32))
    by_language *= np.array([[text.weight] for text in plan.counted], np.float32)
    names = chunks.languages if len(chunks.languages) > 1 else [None]
    facts = zip(tokens, counts.tolist(), documents.tolist(), by_language.argmax(0).tolist(), strict=True)
    recounted = tuple(
        NewToken(
            token.id,
            token.piece,
            token.pieces,
            count,
            token.parents,
            token.score,
            None,
            held_in,
            names[language],
            token.required,
        )
        for token, count, held_in, language in facts
    )
    totals = chunks.dropped.copy()
    for some in found.slices():
        np.add.at(totals, chunks.language_of[some.documents], some.counts * lengths[some.items])
    counted = tuple(replace(text, tokens=max(1, int(total))) for text, total in zip(plan.counted, totals, strict=True))
    weighted = dict(zip((token.id for token in tokens), by_language.sum(0).tolist(), strict=True))
    return Usage(replace(plan, tokens=recounted, counted=counted), weighted)
