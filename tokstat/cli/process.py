"""The settings that make a command's process start and end quickly. None of them changes a result."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tokstat.tokenizer.kept import keep_until_exit

_MEASURING = ("compare", "scripts", "show", "words", "vocab", "report")
# The numbers of glibc's settings.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


def speed_up(command: str | None) -> Callable[[int], None]:
    """Set up the process for a command. Call the function that this returns with the exit status, before exiting."""
    # Vocabularies and offsets are millions of small objects without cycles, which the garbage collector would scan
    # again and again. In `extend` that would be a sixth of the time.
    gc.set_threshold(500_000)
    if command == "extend":
        gc.disable()
    if command in ("compare", "scripts"):
        _set_up_malloc()
    status: list[int] = []
    if command in _MEASURING:
        # These commands multiply no matrices, and BLAS's idle threads would spin on every core as numpy is imported.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        keep_until_exit()
        atexit.register(_skip_teardown, status)  # before any library registers its own clean-up, and so run after it
    return status.append


def _skip_teardown(status: list[int]) -> None:
    """End the process without freeing each object. Python has joined the threads and run the other exit functions."""
    if status:
        with suppress(OSError, ValueError):  # Python's own exit reports a stream that cannot be flushed
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(status[0])


def _set_up_malloc() -> None:
    """Make glibc keep the memory that one batch frees for the next, so that the kernel need not clear it again."""
    import ctypes

    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_TRIM_THRESHOLD, 1 << 30)
        libc.mallopt(_MMAP_THRESHOLD, 32 << 20)
        _ask_for_huge_pages(libc)
        libc.mallopt(_TOP_PAD, 64 << 20)


def _ask_for_huge_pages(libc: Any, size: int = 384 << 20) -> None:
    """Grow the heap by `size` addresses, which take no memory until they are used, and ask for huge pages there.

    Tokenizers are loaded into that part, and a large one then loads with far fewer page faults.
    """
    import ctypes
    import mmap
    import resource

    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    if set(limits) != {resource.RLIM_INFINITY} or not hasattr(mmap, "MADV_HUGEPAGE"):
        return
    libc.malloc.restype = libc.sbrk.restype = ctypes.c_void_p
    start = libc.sbrk(ctypes.c_ssize_t(0)) & -mmap.PAGESIZE
    libc.mallopt(_TOP_PAD, size)
    libc.free(ctypes.c_void_p(libc.malloc(ctypes.c_size_t(16 << 20))))
    end = libc.sbrk(ctypes.c_ssize_t(0))
    libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_HUGEPAGE)
