"""Notices and progress bars, both on standard error."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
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


def _new_bar(**options: Any) -> Any:
    return _bar_class()(**options)


class _LateBar:
    """Makes its tqdm only after `delay` seconds, when that would first show, so quick work never imports it."""

    def __init__(self, delay: float, make: Callable[[], Any]) -> None:
        self._start, self._delay, self._make = time.time(), delay, make
        self._done, self._lock = 0, threading.Lock()
        self._bar: Any = None

    def update(self, amount: int) -> None:
        with self._lock:
            if self._bar is None:
                self._done += amount
                if time.time() < self._start + self._delay:
                    return
                self._bar, amount = self._make(), self._done
                self._bar.start_t = self._bar.last_print_t = self._start
            self._bar.update(amount)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def progress(description: str, total: int | None = None, unit: str = "B") -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a progress bar. Quick work shows no bar, and a log file gets few updates."""
    live = sys.stderr.isatty()
    delay = 0.5 if live else 3
    make = partial(
        _new_bar,
        desc=printable(description),
        total=total,
        unit=unit,
        unit_scale=unit == "B" or (total or 0) > 9999,
        delay=delay,
        miniters=1,
        mininterval=0.1 if live else 10,
        file=sys.stderr if live else _LineWriter(),
        bar_format=None if live or not total else _LOG_FORMAT,
        position=None if live else 0,
        leave=False,
        disable=not log.isEnabledFor(logging.WARNING),
    )
    with closing(_LateBar(delay, make)) as bar:
        yield bar.update
