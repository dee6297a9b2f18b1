"""Putting a window of one tokenizer's tokens into another's, and finding the tokens that end at the same byte."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

import numpy as np

from tokstat.corpus import Batch
from tokstat.measure.encoding import ask
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.json_parts import steps
from tokstat.tokenizer.tokenizer_json import JsonTokenizer
from tokstat.tokenizer.vocabulary import Ids

Spelling = Mapping[int, tuple[int, ...]]
"""For each token that the other tokenizer lacks, the other's tokens that spell it."""
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


@dataclass(frozen=True)
class Alignment:
    ids: list[int]
    """The window in the other tokenizer's tokens."""
    ends: dict[int, int]
    """From a place in the window to the place in `ids` whose token ends at the same byte, if there is one. In order."""


def respell(window: Sequence[int], spelling: Spelling) -> Alignment:
    """Replace each token by its pieces, so that every token's end is shared."""
    spelled = [spelling.get(id, (id,)) for id in window]
    ends = {place: end - 1 for place, end in enumerate(accumulate(map(len, spelled)))}
    return Alignment([id for pieces in spelled for id in pieces], ends)


def retokenize(window: Sequence[int], source: Tokenizer, target: Tokenizer, special: Mapping[int, int]) -> Alignment:
    """Encode the text of a window of `source`'s tokens with `target`. The two vocabularies need not be related.

    `special` maps the ids that stand for no text to `target`'s. The text between two of them is encoded on its own.
    """
    ids: list[int] = []
    ends: dict[int, int] = {}
    done = 0
    for is_special, group in groupby(window, special.__contains__):
        run = list(group)
        if is_special:
            part = Alignment([special[id] for id in run], {place: place for place in range(len(run))})
        else:
            # A window's first text may be cut from the middle of a segment, where a space is the text's own.
            drop_space = source.adds_space if done > 1 else target.adds_space
            part = _retokenize_text(run, source, target, drop_space)
        ends |= {done + ours: len(ids) + theirs for ours, theirs in part.ends.items()}
        ids += part.ids
        done += len(run)
    return Alignment(ids, ends)


def _retokenize_text(run: list[int], source: Tokenizer, target: Tokenizer, drop_space: bool) -> Alignment:
    """Align ordinary tokens. A character that is cut at either end is left out, since no tokenizer can read it."""
    pieces = [source.vocabulary.pieces[id] for id in run]
    data = b"".join(pieces)
    whole = data.lstrip(_CONTINUATION_BYTES).decode(errors="ignore")
    text = whole if source.keeps_spaces else source.decode([run])[0]
    ids = target.ids([text.removeprefix(" ") if drop_space else text])[0].tolist()
    theirs = [target.vocabulary.pieces[id] for id in ids]
    their_places = {end: place for place, end in enumerate(accumulate(map(len, theirs)))}
    cut = len(data) - len(data.lstrip(_CONTINUATION_BYTES))
    same = _same_offsets(whole.encode(), b"".join(theirs))
    offsets = (same.get(end - cut) for end in accumulate(map(len, pieces)))
    return Alignment(ids, {place: their_places[end] for place, end in enumerate(offsets) if end in their_places})


def _same_offsets(ours: bytes, theirs: bytes) -> dict[int, int]:
    """Map the ends of our bytes to theirs. Where a tokenizer changed the text, only its common start and end count."""
    back = _common_start(ours[::-1], theirs[::-1])
    front = _common_start(ours[: len(ours) - back], theirs[: len(theirs) - back])
    return {end: end for end in range(1, front + 1)} | {len(ours) - left: len(theirs) - left for left in range(back)}


def _common_start(one: bytes, other: bytes) -> int:
    shorter = min(len(one), len(other))
    return next((place for place in range(shorter) if one[place] != other[place]), shorter)


def cut_differently(source: Tokenizer, target: Tokenizer, spelling: Spelling, batches: Iterable[Batch]) -> bool:
    """Tell whether the two make other pre-tokens of some segment, so that `respell` would not give `target`'s tokens.

    The same rules can be written in many ways, as in two file formats. So if the rules differ, the text decides.
    """
    if (rules := _rules(source)) and rules == _rules(target):
        return False
    for batch in batches:
        ours, theirs = (ask(one, one.ids, batch, range(len(batch.texts))).tolist() for one in (source, target))
        for text, window, ids in zip(batch.texts, ours, theirs, strict=True):
            if respell(window, spelling).ids != ids and _pretokens(source, text) != _pretokens(target, text):
                return True
    return False


def _rules(tokenizer: Tokenizer) -> object:
    """Return a tokenizer.json's normalizer and pre-tokenizer, as a value to compare. Other formats give None."""
    if not isinstance(tokenizer, JsonTokenizer):
        return None
    return [list(steps(tokenizer.document.get(stage))) for stage in ("normalizer", "pre_tokenizer")]


def _pretokens(tokenizer: Tokenizer, text: str) -> list[bytes]:
    ids, starts = tokenizer.pretokenize([text])
    return tokenizer.vocabulary.spell_each(Ids(ids.flat, np.concatenate([[0], np.flatnonzero(starts), [len(starts)]])))
