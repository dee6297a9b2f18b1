"""A result of several tables. CSV and a DataFrame hold one, so `only` chooses which."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from tokstat.errors import TokstatError
from tokstat.measure.metrics import Row
from tokstat.render.views import View
from tokstat.result import Result


@dataclass(frozen=True)
class Section:
    """`view` may rearrange or abridge `rows`. If there are none, `if_empty` is said in its place."""

    rows: list[Row]
    view: View
    if_empty: str = ""


def check_only(only: str | None, names: Any) -> None:
    """`names` is the Literal type of the tables' names."""
    if only is not None and only not in get_args(names):
        raise TokstatError(f"only is {only!r}. Use {', '.join(get_args(names))}.")


def sectioned(
    sections: Mapping[str, Section], signature: Mapping[str, Any], credit: str | None, failures: Sequence[str]
) -> Result:
    """The first section's rows are the result's, and the others are details under their names."""
    first, *others = sections
    details = {name: sections[name].rows for name in others} | {"credit": credit or None}
    views = [section.view for section in sections.values() if section.rows]
    summary = [section.if_empty for section in sections.values() if section.if_empty and not section.rows]
    return Result(sections[first].rows, signature, views, summary, details, failures)
