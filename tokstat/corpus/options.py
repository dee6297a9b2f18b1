"""How a corpus is to be read."""

from dataclasses import dataclass
from typing import TypedDict


@dataclass(frozen=True)
class Reading:
    """The command-line options of the same names."""

    column: str | None = None
    lang_column: str | None = None
    encoding: str | None = None
    parallel: bool = False
    normalize: str | None = None
    limit: int | None = None
    sample: int | None = None
    seed: int = 0

    def choices(self) -> dict[str, int | str]:
        """The options that were given to choose a part of the corpus, for a signature."""
        given = {name: getattr(self, name) for name in ("limit", "sample", "column", "lang_column")}
        return {name: value for name, value in given.items() if value is not None}


class ReadingOptions(TypedDict, total=False):
    """`Reading` as keyword arguments: a function that takes a corpus ends in `**reading: Unpack[ReadingOptions]`."""

    column: str | None
    lang_column: str | None
    encoding: str | None
    parallel: bool
    normalize: str | None
    limit: int | None
    sample: int | None
    seed: int


class CorpusName(str):
    """A --corpus value from the command line: always a name or a path, where a list from Python may hold texts."""


class Texts(list[str]):
    """Strings from Python that are measured as they are, even if they look like paths."""
