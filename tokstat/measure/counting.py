"""The counts of one batch: of its text, and of each tokenizer's tokens.

Each `count_` function takes `position`, the number of segments of the same language that come before the batch.
"""

from dataclasses import dataclass
from itertools import count

import numpy as np
import xxhash
from numpy.typing import NDArray

from tokstat.characters import SCRIPTS, SPACE, SYLLABIC, UNCUT
from tokstat.corpus.batch import ROLES, Batch
from tokstat.measure.encoding import Encoding, opens_piece
from tokstat.measure.tally import Blocks, Histogram, Integers, Tally, sum_by
from tokstat.measure.words import Indexes, Words, spread

TEXT_FIELDS = ("characters", "visible", "words", "syllabic", "uncut")
"""What each row of the array from `text_by_segment` counts."""
TOKEN_FIELDS = ("tokens", "unk_tokens", "partial_tokens", "lost_characters", "split_words")
"""The same for `tokens_by_segment`."""
SCRIPT_FIELDS = (
    "characters",
    "visible",
    "words",
    "tokens",
    "unk_tokens",
    "partial_tokens",
    "lost_characters",
    "split_words",
)
"""What each row of the array from `count_by_script` counts."""


@dataclass(frozen=True)
class TextCounts(Tally):
    """The counts that do not depend on a tokenizer."""

    segments: int
    records: int
    bytes: int
    characters: int
    visible: int
    """Characters that are not white space."""
    words: int
    syllabic: int
    """Characters of scripts that ICU splits into syllables."""
    uncut: int
    """Characters of scripts that have no spaces and that ICU cannot split."""
    digest: int
    """The sum of the segments' hashes, each seeded with its position."""
    grouping: int
    """A checksum of how the segments are grouped into documents or records. It is 0 if they are not grouped."""


@dataclass(frozen=True)
class ConversationCounts(Tally):
    """The tokens of the records that are conversations."""

    by_role: Integers
    """The tokens of each of ROLES."""
    lengths: Histogram
    """In tokens. A conversation that --limit or --sample cut short is left out."""


@dataclass(frozen=True)
class TokenCounts(Tally):
    """The counts behind the default metrics, for one tokenizer."""

    tokens: int
    unk_tokens: int
    partial_tokens: int
    lost_characters: int
    split_words: int
    blocks: Blocks
    """The tokens in each block of documents or records, for intervals and tests."""
    conversations: ConversationCounts | None


@dataclass(frozen=True)
class DetailedCounts(TokenCounts):
    """`TokenCounts` with what only some optional metrics need."""

    ids: Histogram
    record_lengths: Histogram
    """In tokens. A record that --limit or --sample cut short is left out."""
    split_graphemes: int | None
    """The tokens that start inside a grapheme cluster, if they were asked for."""


@dataclass(frozen=True)
class MorphemeCounts(Tally):
    """How a tokenizer splits a list of words that each have one gold boundary."""

    words: int
    characters: int
    lost_characters: int
    split_words: int
    boundaries: int
    """Token boundaries inside words."""
    gold_boundaries: int
    """Token boundaries that fall on a gold boundary."""


def _between(places: Indexes, bounds: Indexes) -> Indexes:
    """Count the `places`, which are in ascending order, from each bound up to the next."""
    return np.diff(np.searchsorted(places, bounds))


def _flagged(flags: NDArray[np.integer] | NDArray[np.bool_], bounds: Indexes) -> Indexes:
    """Count the flags that are set from each bound up to the next."""
    return _between(np.flatnonzero(flags), bounds) if flags.any() else np.zeros(len(bounds) - 1, np.intp)


def text_by_segment(words: Words) -> Integers:
    """Return a row for each of TEXT_FIELDS and a column for each segment."""
    classes, bounds = words.classes, words.batch.character_bounds
    with_line_feed = np.diff(bounds)
    visible = with_line_feed - _flagged(classes == SPACE, bounds)
    flagged = (_flagged(classes & flag, bounds) for flag in (SYLLABIC, UNCUT))
    return np.stack([with_line_feed - 1, visible, _between(words.first, bounds), *flagged])


def sum_text(batch: Batch, by_segment: Integers, position: int) -> TextCounts:
    return TextCounts(
        segments=len(batch.texts),
        records=len(batch.texts) if batch.records is None else batch.records[-1] - batch.records[0] + 1,
        bytes=len(batch.data) - len(batch.texts),
        **dict(zip(TEXT_FIELDS, by_segment.sum(axis=1).tolist(), strict=True)),
        digest=sum(map(xxhash.xxh3_128_intdigest, batch.encoded, count(position))),
        grouping=_grouping(batch, position),
    )


def count_text(words: Words, position: int) -> TextCounts:
    return sum_text(words.batch, text_by_segment(words), position)


def _units(batch: Batch, position: int) -> Indexes:
    """Return each segment's unit of resampling: its document, or else its record."""
    return batch.record_numbers(position) if batch.documents is None else np.asarray(batch.documents)


def _grouping(batch: Batch, position: int) -> int:
    joined = position + np.arange(len(batch.texts)) - _units(batch, position)
    mixed = joined.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return int((mixed * mixed >> np.uint64(32)).sum())


def split_words(words: Words, encoding: Encoding) -> NDArray[np.bool_]:
    """Return, for each word, whether more than one token overlaps it: one ends in it, and the next starts in it."""
    starts, ends = encoding.starts, encoding.ends
    if not encoding.lossless:
        starts, ends = starts[ends > starts], ends[ends > starts]
    shared = words.at_byte.take(starts[1:])
    shared *= shared == words.at_byte.take(ends[:-1] - 1)
    split = np.zeros(len(words) + 1, np.bool_)
    split[shared] = True
    return split[1:]


def token_words(words: Words, encoding: Encoding) -> Indexes:
    """Return the word that each token belongs to, or -1.

    That is the first word that the token overlaps. A token that is only a space belongs to the word after it.
    """
    following = np.searchsorted(words.ends, encoding.starts, side="right")
    reach = encoding.ends + encoding.tokenizer.vocabulary.blank.take(encoding.ids.flat)
    return np.where(np.append(words.starts, np.iinfo(np.intp).max).take(following) < reach, following, -1)


def tokens_by_segment(words: Words, encoding: Encoding) -> Integers:
    """Return a row for each of TOKEN_FIELDS and a column for each segment."""
    vocabulary, ids, bounds = encoding.tokenizer.vocabulary, encoding.ids, words.batch.character_bounds
    return np.stack(
        [
            ids.counts,
            _flagged(ids.flat == (-1 if vocabulary.unk_id is None else vocabulary.unk_id), ids.bounds),
            _flagged(vocabulary.partial.take(ids.flat), ids.bounds),
            _between(encoding.lost, bounds),
            _between(words.first[split_words(words, encoding)], bounds),
        ]
    )


def sum_tokens(batch: Batch, by_segment: Integers, position: int) -> TokenCounts:
    tokens = by_segment[TOKEN_FIELDS.index("tokens")]
    return TokenCounts(
        **dict(zip(TOKEN_FIELDS, by_segment.sum(axis=1).tolist(), strict=True)),
        blocks=Blocks.of(_units(batch, position), tokens, batch.documents is not None),
        conversations=_count_conversations(batch, tokens),
    )


def count_tokens(words: Words, encoding: Encoding, position: int) -> TokenCounts:
    return sum_tokens(words.batch, tokens_by_segment(words, encoding), position)


def _by_record(batch: Batch, values: NDArray[np.integer] | NDArray[np.bool_]) -> Integers:
    """Sum the segments' values for each whole record."""
    records = batch.record_numbers(0)
    sums = sum_by(records - records[0], values)
    return sums[:-1] if batch.cut else sums


def _count_conversations(batch: Batch, tokens: NDArray[np.integer]) -> ConversationCounts | None:
    if (roles := batch.roles) is None:
        return None
    is_message = roles >= 0
    lengths = _by_record(batch, tokens)[_by_record(batch, is_message) > 0]
    return ConversationCounts(sum_by(roles[is_message], tokens[is_message], len(ROLES)), Histogram.of(lengths))


def splits_grapheme(words: Words, encoding: Encoding) -> NDArray[np.bool_]:
    """Return, for each token, whether it starts inside a grapheme cluster, which includes inside a character."""
    return words.inside_graphemes.take(encoding.starts) | ~opens_piece(encoding)


def count_in_detail(words: Words, encoding: Encoding, position: int, graphemes: bool = False) -> DetailedCounts:
    return DetailedCounts(
        **vars(count_tokens(words, encoding, position)),
        ids=Histogram.of(encoding.ids.flat),
        record_lengths=Histogram.of(_by_record(words.batch, encoding.ids.counts)),
        split_graphemes=int(np.count_nonzero(splits_grapheme(words, encoding))) if graphemes else None,
    )


def count_by_script(words: Words, encoding: Encoding, position: int = 0) -> Integers:
    """Return a row for each of SCRIPT_FIELDS and a column for each of SCRIPTS. Text outside words is `Common`."""
    vocabulary, ids, size = encoding.tokenizer.vocabulary, encoding.ids.flat, len(SCRIPTS)
    of_character = spread(words.scripts, words.first, words.after, len(words.classes))
    of_token = np.append(words.scripts, np.uint8(0)).take(token_words(words, encoding))
    characters = np.bincount(of_character, minlength=size)
    characters[0] -= len(words.batch.texts)  # the line feed after each segment
    return np.stack(
        [
            characters,
            sum_by(of_character, words.classes != SPACE, size),
            np.bincount(words.scripts, minlength=size),
            np.bincount(of_token, minlength=size),
            sum_by(of_token, ids == vocabulary.unk_id, size),
            sum_by(of_token, vocabulary.partial.take(ids), size),
            np.bincount(of_character.take(encoding.lost), minlength=size),
            sum_by(words.scripts, split_words(words, encoding), size),
        ]
    )
