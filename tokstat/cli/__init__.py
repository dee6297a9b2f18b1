"""The `tokstat` command. This is the only part of the package that changes the process's settings."""

import io
import signal
import sys
import warnings

from tokstat.cli.commands import program
from tokstat.cli.process import speed_up
from tokstat.errors import TokstatError
from tokstat.escapes import printable
from tokstat.progress import NoticeHandler, log


def main() -> None:
    """Set up the process, run its command line, and exit."""
    if sys.stdout is None:
        sys.exit("error: standard output is closed. To discard it, send it to /dev/null.")
    arguments = sys.argv[1:]
    _set_up_process()
    finish = speed_up(arguments[0] if arguments else None)
    finish(status := run(arguments))
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status. An error that the user can fix is printed as one message."""
    try:
        # On Windows click would expand globs itself, into more arguments than an option takes.
        program.main(arguments, prog_name="tokstat", windows_expand_args=False)
    except SystemExit as stop:  # click always ends with this
        return int(stop.code or 0)
    except TokstatError as error:
        message = printable(str(error), keep_newlines=True)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        message = printable(f"{place}{error.strerror or error}.")
    except MemoryError:
        message = "out of memory. Use a machine with more, or less input."
    print(f"error: {message}", file=sys.stderr)
    return 1


def _set_up_process() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log.addHandler(NoticeHandler())
    log.propagate = False
    warnings.filterwarnings("ignore", "Sending large graph")  # Dask's, about the tokenizers that each task carries

    # A scheduler's SIGTERM and a closed terminal's SIGHUP unwind the stack as Ctrl-C does, so that half-written folders
    # are removed. Under nohup, SIGHUP stays ignored.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
