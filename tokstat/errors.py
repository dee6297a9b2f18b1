"""The one exception for what a user can fix, and the parts that messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib.util import find_spec


class TokstatError(Exception):
    """Its message names the thing, the cause and the fix."""


def suggest(typed: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known names; empty when none is near."""
    by_lowercase = {name.lower(): name for name in known}
    near = [by_lowercase[name] for name in get_close_matches(typed.lower(), by_lowercase, cutoff=0.75)]
    return f" Did you mean {' or '.join(near)}?" if near else ""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse `purpose` unless the modules of an optional extra are installed. Imports none of them."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise TokstatError(
            f"{purpose} needs {', '.join(missing)}. In tokstat's source folder, run: pip install '.[{extra}]'"
        )


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def abridged(names: Sequence[str], most: int = 4) -> str:
    """List the first few names and count the rest: `a, b, c, d and 12 more`."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
