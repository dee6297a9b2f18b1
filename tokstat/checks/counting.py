"""The counts of one batch that the checks on text need, each with its first example."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tokstat.checks.examples import AROUND, Example, change, excerpt, first_difference, tokens_from
from tokstat.checks.token_names import library_text
from tokstat.corpus import Batch
from tokstat.measure.encoding import Encoding, ask, encode
from tokstat.measure.tally import Tally
from tokstat.measure.words import Indexes, Words
from tokstat.render.pieces import BAR, spell_text
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.tokenizer_json import JsonTokenizer
from tokstat.tokenizer.vocabulary import Ids

SPACE_MARKER = "▁"
"""SentencePiece writes a space as this character, and so reads the character itself as a space."""


@dataclass(frozen=True)
class Found(Tally):
    """How often something happens, and where it first does."""

    count: int = 0
    example: Example | None = None


@dataclass(frozen=True)
class OldCounts(Tally):
    """The same text under the tokenizer of --against."""

    tokens: int
    lost_characters: int
    other_ids: Found
    """The segments to which the two tokenizers give different ids."""
    longer: Found
    """The segments that took fewer tokens under the old one."""
    newly_altered: Found
    """The segments that decode to themselves only under the old one."""


@dataclass(frozen=True)
class CheckCounts(Tally):
    tokens: int
    lost: Found
    lost_markers: int
    """How many of the lost characters are SPACE_MARKER."""
    altered: Found
    """The segments that do not decode to themselves."""
    graphemes: int
    cut_graphemes: Found
    old: OldCounts | None


def count_for_checks(old: Tokenizer | None, words: Words, encoding: Encoding, position: int) -> CheckCounts:
    batch = words.batch
    inside = words.inside_graphemes
    line_feeds = batch.starts[1:] - 1
    decoded = _decoded(encoding.tokenizer, encoding.ids)
    altered = {segment: text for segment, text in enumerate(decoded) if text != batch.texts[segment]}
    return CheckCounts(
        tokens=len(encoding.ids.flat),
        lost=_lost(encoding, position),
        lost_markers=int(np.count_nonzero(batch.code_points.take(encoding.lost) == ord(SPACE_MARKER))),
        altered=_altered(altered, batch, position),
        graphemes=int(np.count_nonzero(~inside) - np.count_nonzero(~inside.take(line_feeds))),
        cut_graphemes=_cut_graphemes(encoding, inside, position),
        old=_under_old(encode(old, batch), encoding, altered, position) if old else None,
    )


def _found(count: int, batch: Batch, position: int, segment: int, text: str) -> Found:
    return Found(count, Example(position + segment, batch.place(segment), text))


def _segments_at(batch: Batch, offsets: Indexes) -> Indexes:
    return np.searchsorted(batch.starts, offsets, side="right") - 1


def _lost(encoding: Encoding, position: int) -> Found:
    batch, lost = encoding.batch, encoding.lost
    if not len(lost):
        return Found()
    segment = int(_segments_at(batch, batch.character_starts.take(lost[:1]))[0])
    first = (lost[: AROUND + 1] - np.searchsorted(batch.character_starts, batch.starts[segment])).tolist()
    text = batch.texts[segment]
    example = f"{excerpt(text, first[0], first)} loses U+{ord(text[first[0]]):04X}"
    return _found(len(lost), batch, position, segment, example)


def _decoded(tokenizer: Tokenizer, ids: Ids) -> list[str]:
    """Decode as the tokenizer's users would. If its library cannot decode, join the tokens."""
    if isinstance(tokenizer, JsonTokenizer):  # `decode` would make up for a missing decoder
        return tokenizer.library.decode(ids)
    try:
        return tokenizer.decode(ids.tolist())
    except NotImplementedError:
        joined = tokenizer.vocabulary.spell_each(ids)
        return [text.removeprefix(b" " * tokenizer.adds_space).decode(errors="replace") for text in joined]


def _altered(altered: dict[int, str], batch: Batch, position: int) -> Found:
    """`altered` has the decoded text of each segment that does not come back the same."""
    if not altered:
        return Found()
    first = min(altered)
    return _found(len(altered), batch, position, first, change(batch.texts[first], library_text(altered[first])))


def _cut_graphemes(encoding: Encoding, inside: NDArray[np.bool_], position: int) -> Found:
    """Count the graphemes in which a pre-token starts. Only segments with a grapheme of several characters are run."""
    batch, tokenizer = encoding.batch, encoding.tokenizer
    continuing = batch.character_starts[inside.take(batch.character_starts)]
    segments = np.unique(_segments_at(batch, continuing))
    if not len(segments):
        return Found()
    _, opens = ask(tokenizer, tokenizer.pretokenize, batch, segments.tolist())
    chosen = np.repeat(np.isin(np.arange(len(batch.texts)), segments), encoding.ids.counts)
    cuts = np.intersect1d(encoding.starts[chosen][opens], continuing)
    cuts = cuts[~np.isin(cuts + 1, batch.starts)]  # the line feed after a segment joins a final carriage return
    if not len(cuts):
        return Found()
    starts = np.append(np.flatnonzero(~inside), len(inside))
    graphemes = np.searchsorted(starts, cuts) - 1
    edges = [starts[graphemes[0]], *cuts[graphemes == graphemes[0]], starts[graphemes[0] + 1]]
    parts = [batch.data[start:end].decode()[:4] for start, end in pairwise(edges[:6])]
    example = f"{spell_text(''.join(parts))} is cut as {BAR.join(map(spell_text, parts))}"
    return _found(len(np.unique(graphemes)), batch, position, int(_segments_at(batch, cuts[:1])[0]), example)


def differing_segments(first: Ids, second: Ids) -> NDArray[np.bool_]:
    """Return, for each segment, whether two encodings of the same texts give it different ids."""
    same_length = first.counts == second.counts
    owners = np.repeat(np.flatnonzero(same_length), first.counts[same_length])
    unequal = first.flat[np.repeat(same_length, first.counts)] != second.flat[np.repeat(same_length, second.counts)]
    differs = np.asarray(~same_length)
    differs[owners[unequal]] = True
    return differs


def _under_old(old: Encoding, new: Encoding, altered: dict[int, str], position: int) -> OldCounts:
    def where(chosen: NDArray[np.bool_], with_lengths: bool) -> Found:
        if not chosen.any():
            return Found()
        segment = int(chosen.argmax())
        before, after = old.ids[segment].tolist(), new.ids[segment].tolist()
        if with_lengths:  # ids that only moved cost nothing, so look for where the text is first cut differently
            at = first_difference(*(_lengths(encoding, segment) for encoding in (old, new)))
        else:
            at = first_difference(before, after)
        text = f"{tokens_from(old.tokenizer, before, at)} is now {tokens_from(new.tokenizer, after, at)}"
        lengths = f"{len(before):,} tokens became {len(after):,}: " if with_lengths else ""
        return _found(int(chosen.sum()), new.batch, position, segment, lengths + text)

    decoded = _decoded(old.tokenizer, old.ids) if altered else []
    newly = {segment: text for segment, text in altered.items() if decoded[segment] == old.batch.texts[segment]}
    return OldCounts(
        tokens=len(old.ids.flat),
        lost_characters=len(old.lost),
        other_ids=where(differing_segments(old.ids, new.ids), with_lengths=False),
        longer=where(new.ids.counts > old.ids.counts, with_lengths=True),
        newly_altered=_altered(newly, new.batch, position),
    )


def _lengths(encoding: Encoding, segment: int) -> list[int]:
    lengths: list[int] = encoding.tokenizer.vocabulary.lengths.take(encoding.ids[segment]).tolist()
    return lengths
