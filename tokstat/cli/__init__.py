"""The `tokstat` command. This is the only part of the package that changes the process's settings."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from contextlib import suppress

from tokstat.cli.commands import program
from tokstat.errors import TokstatError
from tokstat.escapes import printable
from tokstat.progress import NoticeHandler, log
from tokstat.tokenizer.kept import keep_until_exit

_MEASURING = ("compare", "scripts", "show", "words", "vocab", "report")


def main() -> None:
    """Set up the process, run its command line, and exit."""
    if sys.stdout is None:
        sys.exit("error: standard output is closed. To discard it, send it to /dev/null.")
    arguments = sys.argv[1:]
    command = arguments[0] if arguments else None
    _set_up_process(command)
    status: list[int] = []
    if command in _MEASURING:
        atexit.register(_skip_teardown, status)  # before any library registers its own clean-up, and so run after it
    status.append(run(arguments))
    sys.exit(status[0])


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


def _set_up_process(command: str | None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log.addHandler(NoticeHandler())
    log.propagate = False
    warnings.filterwarnings("ignore", "Sending large graph")  # Dask's, about the tokenizers that each task carries

    # Vocabularies and offsets are millions of small objects without cycles, which the garbage collector would scan
    # again and again. In `extend` that would be a sixth of the time.
    gc.set_threshold(500_000)
    if command == "extend":
        gc.disable()
    if command in ("compare", "scripts"):
        _keep_freed_memory()
    if command in _MEASURING:
        keep_until_exit()
        # These commands multiply no matrices, and BLAS's idle threads would spin on every core as numpy is imported.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    # A scheduler's SIGTERM and a closed terminal's SIGHUP unwind the stack as Ctrl-C does, so that half-written folders
    # are removed. Under nohup, SIGHUP stays ignored.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))


def _skip_teardown(status: list[int]) -> None:
    """End the process without freeing each object. Python has joined the threads and run the other exit functions."""
    if status:
        with suppress(OSError, ValueError):  # Python's own exit reports a stream that cannot be flushed
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(status[0])


def _keep_freed_memory() -> None:
    """Make glibc keep the memory that one batch frees for the next, so that the kernel need not clear it again."""
    import ctypes

    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for setting, size in ((trim_threshold, 1 << 30), (top_pad, 64 << 20), (mmap_threshold, 32 << 20)):
            libc.mallopt(setting, size)
