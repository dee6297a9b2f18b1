"""Counts for each distinct word: how it is split into tokens, and whether it is common enough to quote.

Each use of a word is written as its *cut*: the word with a marker before each of its tokens. Counting is then one
group-by on strings. The markers are control characters that count as white space, so no word holds them.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tokstat.errors import TokstatError
from tokstat.measure.counting import token_words
from tokstat.measure.encoding import Encoding, Piece, opens_piece
from tokstat.measure.tally import Histogram, Tally
from tokstat.measure.words import Indexes, Words

MAX_CUTS = 10_000_000
"""The most distinct cuts that are kept for one language under one tokenizer."""
SPLIT_CHARACTERS = 1000
"""How much of a word is listed piece by piece. A run of base64 is a word too, and may have a million tokens."""
LONGEST_WORD = 20
"""A common word has at most this many characters."""
MIN_NEIGHBOURS = 10
"""A common word follows at least this many different words, each in a different record, and precedes as many."""

_SPACE = "\x0b"  # a token that is only the space before the word
_OPENS = "\x1f"  # a token that starts at the next character
_JOINS = "\x1e"  # a token that shares the next character with the token before
_LOST = "\x1d"  # the next character is lost
_END = "\x1c"
_TOKEN_MARKERS = [_SPACE, _OPENS, _JOINS]

# No capitals, which keeps out names. Marks, apostrophes and joiners are parts of words in many languages.
_LETTERS = r"^[\p{Ll}\p{Lo}\p{Lm}][\p{Ll}\p{Lo}\p{Lm}\p{M}'’\u200c\u200d]*$"
_SIDES = ("before", "after")


@dataclass(frozen=True, eq=False)
class Tables:
    """A sum of tables of words that are merged lazily. `total` merges them all.

    Adding merges only tables of similar size. Merging each batch into the total would take time in proportion to the
    number of batches times the number of distinct words.
    """

    tables: tuple[pl.DataFrame, ...]

    @staticmethod
    def merge(tables: list[pl.DataFrame]) -> pl.DataFrame:
        raise NotImplementedError

    def __add__(self, other: Self) -> Self:
        tables = sorted([*self.tables, *other.tables], key=len, reverse=True)
        for index, table in enumerate(tables[:-1]):
            if len(table) <= sum(map(len, tables[index + 1 :])):
                return type(self)((*tables[:index], self.merge(tables[index:])))
        return type(self)(tuple(tables))

    @cached_property
    def total(self) -> pl.DataFrame:
        return self.merge(list(self.tables))


@dataclass(frozen=True, eq=False)
class Cuts(Tables):
    """How often each cut occurs. The columns are `cut`, `script` and `count`."""

    @staticmethod
    def merge(tables: list[pl.DataFrame]) -> pl.DataFrame:
        total = pl.concat(tables).group_by("cut").agg(pl.first("script"), pl.sum("count"))
        if len(total) > MAX_CUTS:
            raise TokstatError(
                f"the corpus has over {MAX_CUTS:,} distinct words in one language, more than tokstat keeps in memory. "
                "Use part of it, with --sample N: the costliest words are frequent, so a sample finds them."
            )
        # A string is a view into the text that it was split from; copying it frees the batch's memory.
        return total.with_columns(pl.concat_str("cut", pl.lit("")))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cuts) and self.total.sort("cut").equals(other.total.sort("cut"))


@dataclass(frozen=True)
class WordCounts(Tally):
    """The counts behind `tokstat words`, for one tokenizer."""

    cuts: Cuts
    lost: Histogram
    """How often each code point is lost, in words or outside them."""
    tokens: int
    """All the text's tokens, in words or outside them."""


def _token_markers(words: Words, encoding: Encoding) -> tuple[Indexes, NDArray[np.uint8]]:
    """Return the offset and the marker of each token that belongs to a word."""
    data, owners = np.frombuffer(words.batch.data, np.uint8), token_words(words, encoding)
    counted = owners >= 0
    word_starts, starts = words.starts.take(owners[counted]), encoding.starts[counted]
    markers = np.full(len(starts), ord(_JOINS), np.uint8)
    markers[opens_piece(encoding)[counted] | (starts < word_starts)] = ord(_OPENS)
    markers[encoding.ends[counted] <= word_starts] = ord(_SPACE)
    places = np.maximum(starts, word_starts, out=starts)
    while (inside := data.take(places) & 0xC0 == 0x80).any():  # back to the start of the character
        places -= inside
    return places, markers


def _write_cuts(words: Words, encoding: Encoding) -> str:
    """Return one string with every word's cut, each followed by _END."""
    data, lost = np.frombuffer(words.batch.data, np.uint8), words.batch.character_starts.take(encoding.lost)
    lost = lost[words.at_byte.take(lost) > 0]
    places, markers = _token_markers(words, encoding)
    ends, losses = np.full(len(words), ord(_END), np.uint8), np.full(len(lost), ord(_LOST), np.uint8)
    # Markers at the same offset keep this order.
    places, markers = np.concatenate([words.ends, places, lost]), np.concatenate([ends, markers, losses])
    marked = np.insert(np.where(words.at_byte > 0, data, np.uint8(0xFF)), places, markers)
    return str(marked[marked != 0xFF].tobytes(), "utf-8")  # UTF-8 has no 0xFF


def count_words(words: Words, encoding: Encoding, position: int = 0) -> WordCounts:
    cuts = pl.Series([_write_cuts(words, encoding)]).str.split(_END)[0].head(len(words))
    occurrences = pl.DataFrame({"cut": cuts, "script": words.scripts}).with_columns(count=pl.lit(1, pl.Int64))
    lost = Histogram.of(words.batch.code_points.take(encoding.lost))
    return WordCounts(Cuts((Cuts.merge([occurrences]),)), lost, len(encoding.ids.flat))


def cut_table(cuts: Cuts) -> pl.DataFrame:
    """Return each cut with its `word`, and the `tokens` and `extra_tokens` (beyond the first) of all its uses."""
    cut, count = pl.col("cut"), pl.col("count")
    table = cuts.total.with_columns(word=cut.str.replace_many(_TOKEN_MARKERS, [""] * len(_TOKEN_MARKERS)))
    tokens = (cut.str.len_bytes() - pl.col("word").str.len_bytes()).cast(pl.Int64)
    return table.with_columns(
        pl.col("word").str.replace_all(_LOST, "", literal=True),
        tokens=count * tokens,
        extra_tokens=count * (tokens - 1).clip(0),
    )


def top_words(table: pl.DataFrame, by: str, top: int) -> pl.DataFrame:
    """Return the `top` words of a `cut_table` by the sum of a column, each with its most frequent cut."""
    sums = table.filter(pl.col(by) > 0).group_by("word").agg(pl.sum(by))
    chosen = sums.top_k(min(top, len(sums)), by=[by, "word"], reverse=[False, True])
    return (
        table.join(chosen, "word", "semi")
        .sort("count", "cut", descending=[True, False])
        .group_by("word")
        .agg(pl.first("script", "cut"), pl.sum("count", "tokens", "extra_tokens"))
        .sort(by, "word", descending=[True, False])
    )


def read_cut(cut: str) -> list[Piece]:
    """Turn a cut into pieces. Text outside the word is left out, except for a token that is only a space.

    Past SPLIT_CHARACTERS, the rest of the word is one piece, and lost characters are not marked.
    """
    pieces = [Piece(text=" ", tokens=1, lost=[]) for _ in range(cut.count(_SPACE))]
    cut, room = cut.replace(_SPACE, ""), SPLIT_CHARACTERS
    start = 0
    while start < len(cut):
        end = cut.find(_OPENS, start + 1) if room > 0 else -1
        marked = cut[start : end if end > 0 else len(cut)]
        with_losses = marked.replace(_OPENS, "").replace(_JOINS, "")
        characters = islice(re.finditer(f"{_LOST}?.", with_losses), max(0, room))
        lost = [at for at, character in enumerate(characters) if len(character[0]) > 1]
        text = with_losses.replace(_LOST, "")
        pieces.append(Piece(text=text, tokens=len(marked) - len(with_losses), lost=lost))
        start, room = start + len(marked), room - len(text)
    return pieces


@dataclass(frozen=True, eq=False)
class Neighbours(Tables):
    """Finds the common words of a text, which the report may quote even if the text is private.

    Frequency alone is not enough: a password is frequent in a log. But it stands beside the same words each time, as
    does every word of a repeated line, whereas an ordinary word has many different neighbours. So the tables hold, for
    the hash of each `word`, up to MIN_NEIGHBOURS different values of `neighbour` on each `side`.
    """

    @staticmethod
    def merge(tables: list[pl.DataFrame]) -> pl.DataFrame:
        table, word, side = pl.concat(tables).unique().sort("word", "side"), pl.col("word"), pl.col("side")
        return table.filter(word.ne_missing(word.shift(MIN_NEIGHBOURS)) | side.ne_missing(side.shift(MIN_NEIGHBOURS)))

    @classmethod
    def of(cls, words: Words, position: int) -> Self:
        """Count each word's first use in each record. Numbers, keys and addresses all count as the same neighbour."""
        batch = words.batch
        segments = np.searchsorted(batch.starts, words.starts, side="right") - 1
        records = batch.record_numbers(position).take(segments)
        text, word, segment = pl.col("text"), pl.col("word"), pl.col("segment")
        first_uses = (
            pl.DataFrame({"text": _texts(words), "segment": segments, "record": records})
            .with_columns(word=pl.when(_is_plain(text)).then(text.hash()))
            .with_columns(
                before=pl.when(segment.shift(1) == segment).then(word.shift(1)),
                after=pl.when(segment.shift(-1) == segment).then(word.shift(-1)),
            )
            .drop_nulls("word")
            .unique(["word", "record"], keep="first")
        )
        sides = [first_uses.select(word, side=pl.lit(at, pl.UInt8), neighbour=side) for at, side in enumerate(_SIDES)]
        return cls((cls.merge(sides),))

    def is_common(self, word: pl.Expr) -> pl.Expr:
        """Return a filter that keeps the common words of a column."""
        common = self.total.group_by("word").len().filter(pl.col("len") == MIN_NEIGHBOURS * len(_SIDES))
        return _is_plain(word) & word.hash().is_in(common["word"].implode())


def _is_plain(word: pl.Expr) -> pl.Expr:
    return (word.str.len_chars() <= LONGEST_WORD) & word.str.contains(_LETTERS)


def _texts(words: Words) -> pl.Series:
    """Return the text of each word."""
    data = np.where(words.at_byte > 0, np.frombuffer(words.batch.data, np.uint8), np.uint8(0xFF))  # UTF-8 has no 0xFF
    marked = np.insert(data, words.ends, 0x1C)  # white space, so no word holds it
    return pl.Series([str(marked[marked != 0xFF].tobytes(), "utf-8")]).str.split("\x1c")[0].head(len(words))  # type: ignore[no-any-return]
