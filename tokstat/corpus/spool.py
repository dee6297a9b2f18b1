"""A pipe that can be read more than once."""

import io
import weakref
from tempfile import TemporaryFile
from typing import IO, Any

from tokstat.corpus.batch import BATCH_BYTES


class Spool:
    """Copies a pipe to a temporary file, only as far as it is read, so that --limit ends an endless one."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe: IO[bytes] | None = pipe
        self._copy = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._copy.close)

    def fill(self, end: float) -> int:
        """Copy up to `end`, and return how much is copied."""
        length = self._copy.seek(0, io.SEEK_END)
        while self._pipe and length < end:
            if chunk := self._pipe.read(int(min(end - length, BATCH_BYTES))):
                length += self._copy.write(chunk)
            else:
                self._pipe = None
        return length

    def read(self, start: int, size: int) -> bytes:
        self.fill(start + size)
        self._copy.seek(start)
        return self._copy.read(size)

    def reader(self) -> IO[bytes]:
        return io.BufferedReader(_Reader(self))


class _Reader(io.RawIOBase):
    def __init__(self, spool: Spool) -> None:
        self._spool, self._position = spool, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = self._spool.fill(float("inf")) if whence == io.SEEK_END else self._position if whence else 0
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._spool.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
