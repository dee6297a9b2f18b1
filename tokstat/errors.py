"""The exception for errors that a user can fix, and two common parts of its messages."""

from collections.abc import Iterable
from importlib.util import find_spec


class TokstatError(Exception):
    """An error that the user can fix. Its message names the thing, the cause and the fix."""


def suggest(typed: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the closest known names, or an empty string if none is close."""
    from difflib import get_close_matches

    by_lowercase = {name.lower(): name for name in known}
    near = [by_lowercase[name] for name in get_close_matches(typed.lower(), by_lowercase, cutoff=0.75)]
    return f" Did you mean {' or '.join(near)}?" if near else ""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise an error that names the extra to install if any of `modules` is missing. Nothing is imported."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise TokstatError(
            f"{purpose} needs {', '.join(missing)}. In tokstat's source folder, run: pip install '.[{extra}]'"
        )
