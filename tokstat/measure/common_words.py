"""The words that are common in a text, and so may be quoted from a private one.

Frequency alone would not do: a password is frequent in a log. But it stands beside the same words each time, as every
word of a repeated line does, whereas a word of the language has many different neighbours.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tokstat.measure.word_counts import Tables
from tokstat.measure.words import Words

LONGEST_WORD = 20
"""In characters."""
LEAST_USES = 10
"""A common word follows so many different words, each in a record of its own, and precedes as many."""

# Letters, and no capital, which a name has. Marks, apostrophes and joiners are parts of words in many languages.
_LETTERS = r"^[\p{Ll}\p{Lo}\p{Lm}][\p{Ll}\p{Lo}\p{Lm}\p{M}'’\u200c\u200d]*$"
_SIDES = ("before", "after")


@dataclass(frozen=True, eq=False)
class Uses(Tables):
    """For each plain word's hash, up to LEAST_USES different `neighbour`s on each `side`."""

    @staticmethod
    def merge(tables: list[pl.DataFrame]) -> pl.DataFrame:
        table, word, side = pl.concat(tables).unique().sort("word", "side"), pl.col("word"), pl.col("side")
        return table.filter(word.ne_missing(word.shift(LEAST_USES)) | side.ne_missing(side.shift(LEAST_USES)))

    @classmethod
    def of(cls, words: Words, position: int) -> Self:
        """A word's first use in a record is the one that counts. Numbers, keys and addresses are all one neighbour."""
        batch = words.batch
        segments = np.searchsorted(batch.starts, words.starts, side="right") - 1
        records = batch.record_numbers(position).take(segments)
        text, word, segment = pl.col("text"), pl.col("word"), pl.col("segment")
        uses = (
            pl.DataFrame({"text": _texts(words), "segment": segments, "record": records})
            .with_columns(word=pl.when(_is_plain(text)).then(text.hash()))
            .with_columns(
                before=pl.when(segment.shift(1) == segment).then(word.shift(1)),
                after=pl.when(segment.shift(-1) == segment).then(word.shift(-1)),
            )
            .drop_nulls("word")
            .unique(["word", "record"], keep="first")
        )
        sides = [uses.select(word, side=pl.lit(at, pl.UInt8), neighbour=side) for at, side in enumerate(_SIDES)]
        return cls((cls.merge(sides),))

    def is_common(self, word: pl.Expr) -> pl.Expr:
        """A filter for a column of words."""
        common = self.total.group_by("word").len().filter(pl.col("len") == LEAST_USES * len(_SIDES))
        return _is_plain(word) & word.hash().is_in(common["word"].implode())


def _is_plain(word: pl.Expr) -> pl.Expr:
    return (word.str.len_chars() <= LONGEST_WORD) & word.str.contains(_LETTERS)


def _texts(words: Words) -> pl.Series:
    data = np.where(words.at_byte > 0, np.frombuffer(words.batch.data, np.uint8), np.uint8(0xFF))  # UTF-8 has no 0xFF
    marked = np.insert(data, words.ends, 0x1C)  # white space, so no word holds it
    return pl.Series([str(marked[marked != 0xFF].tobytes(), "utf-8")]).str.split("\x1c")[0].head(len(words))  # type: ignore[no-any-return]
