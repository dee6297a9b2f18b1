"""The options that say how to read a corpus, and the types that say whether a string is a path or a text."""

from dataclasses import dataclass
from typing import TypedDict


class ReadingOptions(TypedDict, total=False):
    """The keyword arguments of every function that reads a corpus. Each is the command-line option of the same name.

    Attributes:
        column: The column of a table that holds the text, by name or by number from 1. Several are separated by
            commas (`"question,answer"`), translations are labelled with their languages (`"eng=src,ukr=tgt"`), and a
            nested field is written with dots (`"translation.en"`). By default it is detected from the first records.
        lang_column: The column of a table that gives each row's language. The rows are then grouped by language.
        encoding: The encoding of every file that has no byte order mark, such as `"cp1251"`. UTF-8 by default.
        parallel: Whether the files or texts given for different languages are translations, line for line. By
            default, only files whose names differ in nothing but a language code are paired.
        normalize: `"nfc"` puts the text in Unicode's composed form. By default it is measured as given.
        limit: Read only the first `limit` segments of each language. By default all are read.
        sample: Draw this many segments of each language at random, from the first `limit` if that is given too. Whole
            records are drawn, and the same rows in every language of a parallel corpus. By default none are left out.
        seed: The seed for `sample` and for the function's other random choices, such as bootstrap intervals. 0 by
            default.
    """

    column: str | None
    lang_column: str | None
    encoding: str | None
    parallel: bool
    normalize: str | None
    limit: int | None
    sample: int | None
    seed: int


@dataclass(frozen=True)
class Reading:
    """The `ReadingOptions` as one value, with their defaults."""

    column: str | None = None
    lang_column: str | None = None
    encoding: str | None = None
    parallel: bool = False
    normalize: str | None = None
    limit: int | None = None
    sample: int | None = None
    seed: int = 0

    def choices(self) -> dict[str, int | str]:
        """Return the options that select a part of the corpus and were given. A signature records them."""
        given = {name: getattr(self, name) for name in ("limit", "sample", "column", "lang_column")}
        return {name: value for name, value in given.items() if value is not None}


class CorpusName(str):
    """A string that is always a corpus's name or a path, never a text to measure. Every --corpus value is one."""


class Texts(list[str]):
    """A list of strings that are measured as they are, even if they look like paths."""
