"""Notices and progress bars, both on standard error."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from tokstat.escapes import printable

log = logging.getLogger("tokstat")
_LOG_FORMAT = "{desc}: {percentage:.0f}% {n_fmt}/{total_fmt} [{elapsed}<{remaining}]"


def notice(message: str) -> None:
    """Tell the user something that is not a result. Programs can silence the `tokstat` logger."""
    log.warning(printable(message, keep_newlines=True))


@cache
def _bar_class() -> Any:
    """Return a tqdm that leaves the process alone. The stock one fixes multiprocessing's start method, through its
    lock, and leaves a thread running."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0

    Bar.set_lock(threading.RLock())
    return Bar


class NoticeHandler(logging.Handler):
    """Writes each notice above any progress bar that the terminal is showing."""

    def emit(self, record: logging.LogRecord) -> None:
        _bar_class().write(f"note: {record.getMessage()}", file=sys.stderr)


class _LineWriter:
    """Prints each update of a bar on a new line, for when standard error is not a terminal."""

    def write(self, state: str) -> None:
        if state.strip():
            print(state.strip(), file=sys.stderr, flush=True)

    def flush(self) -> None:
        """Do nothing, since `write` flushes each line."""


@contextmanager
def progress(description: str, total: int | None = None, unit: str = "B") -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a progress bar. Quick work shows no bar, and a log file gets few updates."""
    live = sys.stderr.isatty()
    with _bar_class()(
        desc=printable(description),
        total=total,
        unit=unit,
        unit_scale=unit == "B" or (total or 0) > 9999,
        delay=0.5 if live else 3,
        miniters=1,
        mininterval=0.1 if live else 10,
        file=sys.stderr if live else _LineWriter(),
        bar_format=None if live or not total else _LOG_FORMAT,
        position=None if live else 0,
        leave=False,
        disable=not log.isEnabledFor(logging.WARNING),
    ) as bar:
        yield bar.update
