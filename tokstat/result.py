"""What every command returns: rows for programs, views for people, and the signature."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from xxhash import xxh3_128

from tokstat.render.text import encodable
from tokstat.version import __version__

if TYPE_CHECKING:
    import polars as pl

FORMAT_VERSION = 1
UNKNOWN = "–"

Row = dict[str, Any]


@dataclass(frozen=True)
class Column:
    """A column of a view: a row's field under a format spec (",", ".2f", ".1%"), or a function of the row."""

    heading: str
    value: str | Callable[[Row], str]
    spec: str = ""
    numeric: bool = True

    def cell(self, row: Row) -> str:
        if callable(self.value):
            return self.value(row)
        return UNKNOWN if row[self.value] is None else format(row[self.value], self.spec)


def label(heading: str, value: str | Callable[[Row], str]) -> Column:
    """A column of text."""
    return Column(heading, value, numeric=False)


@dataclass(frozen=True)
class View:
    """One table for people. Rows that share their `group` field stand under one sub-heading."""

    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    group: Column | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A column's function need not pickle, so a copy holds the text of each cell in its place."""
        columns = [*self.columns, *([self.group] if self.group else [])]
        rows = [{str(at): column.cell(row) for at, column in enumerate(columns)} for row in self.rows]
        plain = [Column(column.heading, str(at), numeric=column.numeric) for at, column in enumerate(columns)]
        group = plain.pop() if self.group else None
        return View, (self.title, plain, rows, list(self.notes), group)


@dataclass(frozen=True, repr=False)
class Result:
    """`rows` are JSON's `results` and CSV's lines; `details` are JSON's further keys.

    `failures` name what was asked for and could not be done, such as a tokenizer that did not load.
    `inputs` are the files that were read, which `save` does not replace. No format shows them.
    """

    rows: list[Row]
    signature: Mapping[str, Any]
    views: Sequence[View] = field(default=(), compare=False)
    summary: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    failures: Sequence[str] = ()
    inputs: Sequence[Path] = field(default=(), compare=False)

    def read_from(self, paths: Iterable[str | Path | None]) -> Self:
        """The same result, knowing more of its inputs. Names that are no local paths do no harm."""
        return replace(self, inputs=[*self.inputs, *(Path(path).absolute() for path in paths if path)])

    @cached_property
    def table(self) -> "pl.DataFrame":
        """The rows as a polars DataFrame."""
        import polars as pl

        return pl.DataFrame(encodable(self.rows), infer_schema_length=None).cast({pl.Null: pl.Float64})

    def render(self, format: str = "table") -> str:
        """The result as `table`, `json`, `csv`, `markdown` or `latex` text."""
        from tokstat.render.formats import render

        return render(self, format)

    def save(self, path: str | Path, format: str | None = None) -> None:
        """Write the result to a file, in the format that its extension implies unless one is given."""
        from tokstat.atomic import protect_inputs, write_file
        from tokstat.render.formats import format_of

        protect_inputs(Path(path), self.inputs)
        write_file(Path(path), self.render(format or format_of(Path(path))).encode())

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        from tokstat.render.formats import to_html

        return to_html(self)


def hash_texts(texts: Iterable[str]) -> str:
    """For a signature."""
    digest = xxh3_128()
    for text in texts:
        digest.update(f"{text}\n".encode())
    return digest.hexdigest()


def sign(**facts: Any) -> dict[str, Any]:
    """A signature: the versions, then every fact that the numbers depend on."""
    return {"tokstat": __version__, "format_version": FORMAT_VERSION, **facts}
