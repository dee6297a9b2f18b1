"""A result of several tables. CSV and a DataFrame hold one, so `only` chooses which."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from tokstat.errors import TokstatError
from tokstat.result import Result, View


def check_only(only: str | None, names: Any) -> None:
    """`names` is the Literal type of the tables' names."""
    if only is not None and only not in get_args(names):
        raise TokstatError(f"only is {only!r}. Use {', '.join(get_args(names))}.")


def sectioned(
    sections: Mapping[str, View],
    if_empty: Mapping[str, str],
    only: str | None,
    signature: Mapping[str, Any],
    credit: str,
    failures: Sequence[str],
) -> Result:
    """The first section's rows are the result's, and the others are details under their names.

    A section with no rows is not shown; `if_empty` may have a sentence to say in its place.
    """
    first, *others = [only] if only else sections
    details = {name: list(sections[name].rows) for name in others} | {"credit": credit or None}
    views = [sections[name] for name in (first, *others) if sections[name].rows]
    summary = [if_empty[name] for name in (first, *others) if not sections[name].rows and name in if_empty]
    return Result(list(sections[first].rows), signature, views, summary, details, failures)
