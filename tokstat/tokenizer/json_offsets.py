"""The spans of a tokenizer.json's tokens, in the cases in which the library's offsets are not exact."""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from tokstat.tokenizer.base import Located, Span, Tokenizer
from tokstat.tokenizer.json_library import JsonLibrary


def locate(library: JsonLibrary, precompiled: Sequence[Any], texts: Sequence[str]) -> Located:
    """Use the library's offsets. Those of a `precompiled` normalizer ignore what it deletes at the start of a text."""
    ids, found = library.encode(texts)
    spans = [segment.offsets for segment in found]
    if deleted := _deleted_by(precompiled, texts):
        for segment, text in enumerate(texts):
            if any(character in text for character in deleted):
                spans[segment] = _spans_without(deleted, library, text, found[segment].ids) or spans[segment]
    return Located(ids, spans)


def _spans_without(deleted: set[str], library: JsonLibrary, text: str, ids: list[int]) -> list[Span] | None:
    """Take the spans from the text without its `deleted` characters, if that gets the same ids."""
    others = [index for index, character in enumerate(text) if character not in deleted]
    # They can hide white space from a Strip step that comes first, as DeBERTa's does. Then only the start is cleaned.
    first_visible = next((index for index in others if not text[index].isspace()), len(text))
    for kept in (others, range(first_visible, len(text))):
        clean = library.backend.encode("".join(text[index] for index in kept), add_special_tokens=False)
        if clean.ids == ids:
            starts, ends = [*kept, len(text)], [0, *(index + 1 for index in kept)]
            return [(starts[a], max(starts[a], ends[b])) for a, b in clean.offsets]
    return None


def _deleted_by(normalizers: Sequence[Any], texts: Sequence[str]) -> set[str]:
    if not normalizers:
        return set()
    code_points = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
    alphabet = map(chr, np.flatnonzero(np.bincount(code_points)).tolist())
    return {character for character in alphabet for step in normalizers if not step.normalize_str(character)}


def narrow_byte_spans(tokenizer: Tokenizer, located: Located) -> Located:
    """Give each fallback byte the span of its own character. Unigram gives it that of all the unknown text around."""
    for segment, spans in enumerate(located.spans):
        after = 0
        for (start, end), run in groupby(spans.copy()):
            first, after = after, after + len(list(run))
            if 1 < end - start < after - first:
                spelled = tokenizer.vocabulary.spell(located.ids[segment][first:after])
                counts = list(accumulate(byte & 0xC0 != 0x80 for byte in spelled))  # of the characters begun
                if len(spelled) == after - first and counts[-1] == end - start:
                    spans[first:after] = [(start + count - 1, start + count) for count in counts]
    return located


def locate_by_symbols(tokenizer: Tokenizer, symbols: Tokenizer, texts: Sequence[str]) -> Located:
    """Find spans for BPE without UNK, whose offsets ignore dropped text, from those of the unmerged symbols."""
    ids, found = tokenizer.ids(texts), symbols.locate(texts)
    spans: list[list[Span]] = []
    dropped: dict[int, list[Span]] = {}
    for segment, offsets in enumerate(found.spans):
        known = found.ids[segment] != symbols.vocabulary.unk_id
        if not known.all():
            dropped[segment] = [offsets[index] for index in np.flatnonzero(~known).tolist()]
        starts, ends = np.array(offsets, np.intp).reshape(-1, 2)[known].T
        symbol_ends = np.cumsum(symbols.vocabulary.lengths.take(found.ids[segment][known]))
        lengths = tokenizer.vocabulary.lengths.take(ids[segment])
        token_ends = np.cumsum(lengths)
        first = starts.take(np.searchsorted(symbol_ends, token_ends - lengths, side="right"), mode="clip")
        after = ends.take(np.searchsorted(symbol_ends, token_ends), mode="clip")
        spans.append(list(zip(first.tolist(), after.tolist(), strict=True)))
    return Located(ids, spans, dropped)
