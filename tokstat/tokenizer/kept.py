"""Keeps tokenizers alive in a process that is about to end. Freeing XLM-R's takes a third of a second."""

_kept: list[list[object]] = []


def keep_until_exit() -> None:
    """From now on, never free what is passed to `keep`. Only the command line calls this."""
    _kept.append([])


def keep(*loaded: object) -> None:
    if _kept:
        _kept[0].extend(loaded)
