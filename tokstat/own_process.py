"""Shortcuts that only a measuring command's own process may take. In a caller's program they do nothing."""

import os

_kept: list[list[object]] = []


def claim_process() -> None:
    """Allow the shortcuts. Only the command line calls this."""
    _kept.append([])


def keep(*loaded: object) -> None:
    """Never free these. Freeing XLM-R's tokenizer takes a third of a second."""
    if _kept:
        _kept[0].extend(loaded)


def encode_on_callers_threads() -> None:
    """Stop the tokenizers library from handing work to threads of its own, unless the user has set that."""
    if _kept:
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
