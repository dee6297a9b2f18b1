"""How often each word is cut each way, in context.

An occurrence is written as its *cut*: the word with a marker before each of its tokens. Counting is then one group-by
on strings. The markers are control characters that count as white space, so no word holds them.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from tokstat.errors import TokstatError
from tokstat.measure.counting import token_words
from tokstat.measure.encoding import Encoding
from tokstat.measure.pieces import Piece, opens_piece
from tokstat.measure.tally import Histogram, Tally
from tokstat.measure.words import Words

MAX_CUTS = 10_000_000
"""Distinct cuts of one language under one tokenizer."""

_SPACE = "\x0b"  # a token that is only the space before the word
_OPENS = "\x1f"  # a token that starts at the next character
_JOINS = "\x1e"  # a token that shares the next character with the token before
_LOST = "\x1d"  # the next character is lost
_END = "\x1c"
_TOKEN_MARKERS = [_SPACE, _OPENS, _JOINS]


@dataclass(frozen=True, eq=False)
class Tables:
    """Tables with a row for each distinct word, or a few, that stand for their sum.

    Adding merges only tables of like size. Merging each batch into the total would take time in proportion to the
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
    """Of `cut`, `script` and `count`."""

    @staticmethod
    def merge(tables: list[pl.DataFrame]) -> pl.DataFrame:
        total = pl.concat(tables).group_by("cut").agg(pl.first("script"), pl.sum("count"))
        if len(total) > MAX_CUTS:
            raise TokstatError(
                f"the corpus has over {MAX_CUTS:,} distinct words in one language, more than tokstat keeps in memory. "
                "Use part of it, with --sample N: the costliest words are frequent, so a sample finds them."
            )
        # A string is a view into the text that it was split from; copying it lets go of the batch.
        return total.with_columns(pl.concat_str("cut", pl.lit("")))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cuts) and self.total.sort("cut").equals(other.total.sort("cut"))


@dataclass(frozen=True)
class WordCounts(Tally):
    cuts: Cuts
    lost: Histogram
    """Of the code points that are lost, in words or outside them."""
    tokens: int
    """All of them, in words or outside them."""


def _write_cuts(words: Words, encoding: Encoding) -> str:
    """Every word's cut, each followed by _END."""
    data, lost = np.frombuffer(words.batch.data, np.uint8), words.batch.character_starts.take(encoding.lost)
    owners = token_words(words, encoding)
    counted = np.flatnonzero(owners >= 0)
    word_starts, starts = words.starts.take(owners.take(counted)), encoding.starts.take(counted)
    markers = np.where(opens_piece(encoding).take(counted) | (starts < word_starts), ord(_OPENS), ord(_JOINS))
    markers[encoding.ends.take(counted) <= word_starts] = ord(_SPACE)
    places = np.maximum(starts, word_starts)
    for _ in range(3):  # back to the start of the character
        places -= data.take(places) & 0xC0 == 0x80
    lost = lost[words.at_byte.take(lost) > 0]
    # Markers at one place keep this order.
    places = np.concatenate([words.ends, places, lost])
    markers = np.concatenate([np.full(len(words), ord(_END)), markers, np.full(len(lost), ord(_LOST))])
    order = np.argsort(places, kind="stable")
    marked = np.insert(np.where(words.at_byte > 0, data, np.uint8(0xFF)), places.take(order), markers.take(order))
    return str(marked[marked != 0xFF].tobytes(), "utf-8")  # UTF-8 has no 0xFF


def count_words(words: Words, encoding: Encoding, position: int = 0) -> WordCounts:
    cuts = pl.Series([_write_cuts(words, encoding)]).str.split(_END)[0].head(len(words))
    occurrences = pl.DataFrame({"cut": cuts, "script": words.scripts}).with_columns(count=pl.lit(1, pl.Int64))
    lost = Histogram.of(words.batch.code_points.take(encoding.lost))
    return WordCounts(Cuts((Cuts.merge([occurrences]),)), lost, len(encoding.ids.flat))


def cut_table(cuts: Cuts) -> pl.DataFrame:
    """Each cut with its `word`, and its `tokens` and `extra_tokens` (beyond one a use) over all its uses."""
    cut, count = pl.col("cut"), pl.col("count")
    table = cuts.total.with_columns(word=cut.str.replace_many(_TOKEN_MARKERS, [""] * len(_TOKEN_MARKERS)))
    tokens = (cut.str.len_bytes() - pl.col("word").str.len_bytes()).cast(pl.Int64)
    return table.with_columns(
        pl.col("word").str.replace_all(_LOST, "", literal=True),
        tokens=count * tokens,
        extra_tokens=count * (tokens - 1).clip(0),
    )


def top_words(table: pl.DataFrame, by: str, top: int) -> pl.DataFrame:
    """The words of a `cut_table` with the largest positive sums of a column, each with its commonest cut."""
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
    """A word's pieces. What a token holds beyond the word is left out, except for a token that is only a space."""
    pieces = [Piece(" ", 1)] * cut.count(_SPACE)
    for index, marked in enumerate(cut.replace(_SPACE, "").split(_OPENS)):
        characters = re.findall(f"{_LOST}?.", marked.replace(_JOINS, ""))
        lost = tuple(at for at, character in enumerate(characters) if len(character) > 1)
        if marked or index:
            text = "".join(character[-1] for character in characters)
            pieces.append(Piece(text, marked.count(_JOINS) + (index > 0), lost))
    return pieces
