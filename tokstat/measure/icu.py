"""Asks ICU where words or graphemes start."""

import marshal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import LifoQueue
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from tokstat.measure import icu_script

if TYPE_CHECKING:
    from subprocess import Popen

Breaker = Literal["WordBreaker", "CharacterBreaker"]
OWN_PROCESS_CHARACTERS = 100_000
"""ICU is done with a shorter text in less time than a process takes to start."""
_thread = threading.local()


def icu_version() -> str:
    """Return ICU's version. Its dictionaries find words in scripts without spaces, and change between versions."""
    import icu4py

    return str(icu4py.icu_version)


def find_starts(breaker: Breaker, code_points: NDArray[np.uint32]) -> NDArray[np.intp]:
    """Return the index in `code_points` at which each word or grapheme starts."""
    is_long = len(code_points) >= OWN_PROCESS_CHARACTERS
    icu = getattr(_thread, "processes", icu_script) if is_long else icu_script
    starts = np.frombuffer(icu.utf16_starts(breaker, code_points.tobytes()), np.intc)
    wide = np.flatnonzero(code_points > 0xFFFF)  # each takes two of UTF-16's code units
    return starts - np.searchsorted(wide + np.arange(len(wide)), starts)


class IcuProcesses:
    """Up to `size` processes, started when they are needed.

    ICU holds the interpreter lock while it works, so in this process it would stop every other thread.
    """

    def __init__(self, size: int) -> None:
        self._idle: LifoQueue[Popen[bytes] | None] = LifoQueue()
        for _ in range(size):
            self._idle.put(None)

    def serve_this_thread(self) -> None:
        _thread.processes = self

    def utf16_starts(self, breaker: Breaker, utf32: bytes) -> bytes:
        process = self._idle.get()
        try:
            process = process or _start()
            assert process.stdin and process.stdout
            marshal.dump((breaker, utf32), process.stdin)
            process.stdin.flush()
            return bytes(marshal.load(process.stdout))
        except (OSError, EOFError):  # it cannot start, or it was killed
            return icu_script.utf16_starts(breaker, utf32)
        finally:
            self._idle.put(process)

    def close(self) -> None:
        """End the processes, once no thread uses them."""
        while not self._idle.empty():
            if process := self._idle.get():
                with suppress(OSError), process:
                    process.kill()


def _start() -> "Popen[bytes]":
    """Start a process that has only Python's own library, and the icu4py that this one has."""
    from subprocess import DEVNULL, PIPE, Popen

    import icu4py

    command = [sys.executable or "", "-I", "-S", icu_script.__file__, Path(icu4py.__file__).parent.parent]
    return Popen(list(map(str, command)), stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
