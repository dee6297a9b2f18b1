"""The settings that make a command's process start and end quickly. None of them changes a result."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from tokstat.own_process import claim_process

_MEASURING = ("compare", "scripts", "show", "words", "vocab", "report")


def speed_up(command: str | None) -> Callable[[int], None]:
    """Set up the process for a command. Call the function that this returns with the exit status, before exiting."""
    # Vocabularies and offsets are millions of small objects without cycles, which the garbage collector would scan
    # again and again. In `extend` that would be a sixth of the time.
    gc.set_threshold(500_000)
    if command == "extend":
        gc.disable()
    if command in ("compare", "scripts"):
        _keep_freed_memory()
    status: list[int] = []
    if command in _MEASURING:
        # These commands multiply no matrices, and BLAS's idle threads would spin on every core as numpy is imported.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        claim_process()
        atexit.register(_skip_teardown, status)  # before any library registers its own clean-up, and so run after it
    return status.append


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
