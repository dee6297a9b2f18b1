"""Tables for people, before they are drawn in any format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tokstat.measure.metrics import Row

if TYPE_CHECKING:
    pass

UNKNOWN = "–"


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


def percent(rate: float | None) -> str:
    """Only a true zero reads as 0%, and only the whole as 100%."""
    if rate is None:
        return UNKNOWN
    if 0.9995 <= rate < 1:
        return ">99.9%"
    return "0%" if rate == 0 else "<0.1%" if rate < 0.0005 else f"{rate:.1%}"


def share(heading: str, field: str) -> Column:
    return Column(heading, lambda row: percent(row[field]))


@dataclass(frozen=True, repr=False)
class ResultData:
    """The content of a result, which every format renders. `tokstat.Result` adds the methods that users call."""

    rows: list[Row]
    signature: Mapping[str, Any]
    views: Sequence[View] = field(default=(), compare=False)
    summary: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    failures: Sequence[str] = ()
