"""Notices and progress, both on standard error."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tokstat.escapes import printable

log = logging.getLogger("tokstat")


def notice(message: str) -> None:
    """Tell the user something that is not a result. Programs can silence the `tokstat` logger."""
    log.warning(printable(message, keep_newlines=True))


class NoticeHandler(logging.Handler):
    """Writes a notice above any bar that a terminal is showing."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(f"note: {record.getMessage()}", file=sys.stderr)


class _Lines:
    """Standard error for a bar that cannot be redrawn: each state is a line of its own."""

    def write(self, state: str) -> None:
        if state.strip():
            print(state.strip(), file=sys.stderr, flush=True)

    def flush(self) -> None:
        """Each line is flushed as it is written."""


@contextmanager
def progress(description: str, total: int | None = None, unit: str = "B") -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar. Work that ends quickly shows none, and a log file gets few updates."""
    from tqdm import tqdm

    live = sys.stderr.isatty()
    with tqdm(
        desc=printable(description),
        total=total,
        unit=unit,
        unit_scale=unit == "B" or (total or 0) > 9999,
        delay=0.5 if live else 3,
        mininterval=0.1 if live else 10,
        file=sys.stderr if live else _Lines(),
        bar_format=None
        if live or not total
        else "{desc}: {percentage:.0f}% {n_fmt}/{total_fmt} [{elapsed}<{remaining}]",
        position=None if live else 0,
        leave=False,
        disable=not log.isEnabledFor(logging.WARNING),
    ) as bar:
        yield bar.update
