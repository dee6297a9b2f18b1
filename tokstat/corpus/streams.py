"""Byte streams for what is not a plain file on disk: pipes, URLs and compressed data."""

import io
import math
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from tempfile import TemporaryFile
from typing import IO, Any

from tokstat.corpus.batch import BATCH_BYTES
from tokstat.store import TIMEOUT_SECONDS

WEB_SCHEMES = ("http://", "https://")
"""These are read with requests. Other URLs go to fsspec, whose own HTTP support would need aiohttp."""
_RANGE_BYTES = 5 << 20
"""The least that one range request asks for."""
_AS_STORED = {"Accept-Encoding": "identity"}
"""Sizes and ranges describe the file itself only if the server does not compress it on the way."""
_COMPRESSION_MAGIC = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd", b"P*M\x18": "zstd"}


class ServerError(OSError):
    """A web server is busy or broken. The address may well be right."""


class _RandomAccess(io.RawIOBase):
    """A seekable file made of two functions: `read_at(start, count)`, and one that returns the file's size."""

    def __init__(self, read_at: Callable[[int, int], bytes], size: Callable[[], int]) -> None:
        self._read_at, self._size, self._position = read_at, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            offset += self._size()
        elif whence == io.SEEK_CUR:
            offset += self._position
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        data = self._read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        """Read the rest in one call. The inherited method would make a request for every 8 KiB."""
        return self.read(max(0, self._size() - self._position))


class Spool:
    """Makes a pipe readable more than once, by copying it to a temporary file.

    It copies only as far as it is read, so --limit ends an endless pipe.
    """

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe: IO[bytes] | None = pipe
        self._copy = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._copy.close)

    def reader(self) -> IO[bytes]:
        """Return a seekable stream that starts at the pipe's first byte."""
        return io.BufferedReader(_RandomAccess(self._read_at, self._fill))

    def _fill(self, end: float = math.inf) -> int:
        """Copy the pipe up to byte `end`, and return the length of the copy."""
        length = self._copy.seek(0, io.SEEK_END)
        while self._pipe and length < end:
            if chunk := self._pipe.read(int(min(end - length, BATCH_BYTES))):
                length += self._copy.write(chunk)
            else:
                self._pipe = None
        return length

    def _read_at(self, start: int, count: int) -> bytes:
        self._fill(start + count)
        self._copy.seek(start)
        return self._copy.read(count)


def _request(session: Any, method: str, url: str, headers: dict[str, str]) -> Any:
    """Send a request, and return the reply with its body unread."""
    import requests

    try:
        reply = session.request(method, url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS)
    except requests.RequestException as error:  # its message is not shown, since it quotes the URL's signed query
        raise FileNotFoundError from error
    if not reply.ok:
        reply.close()
        if reply.status_code == 429 or reply.status_code >= 500:
            raise ServerError(f"the server answered {reply.status_code}")
        raise FileNotFoundError
    reply.raw.decode_content = True
    return reply


def web_size(url: str) -> int | None:
    """Return the size of a file on a web server, or None if the server does not say.

    Raises `OSError` if the file cannot be fetched. Asks with GET, since signed URLs often refuse HEAD.
    """
    import requests

    with requests.Session() as session, _request(session, "GET", url, _AS_STORED) as reply:
        length = reply.headers.get("Content-Length", "")
        is_stored = reply.headers.get("Content-Encoding", "") in ("", "identity")
        return int(length) if is_stored and length.isdecimal() else None


@contextmanager
def open_web(url: str, size: int | None, seekable: bool) -> Iterator[IO[bytes]]:
    """Open a file on a web server.

    It is streamed in one request unless it must be `seekable`. Then it is read by range requests or, if the server
    does not support them, through a temporary copy.
    """
    import requests

    def ask_for(start: int, end: int) -> Any:
        return _request(session, "GET", url, _AS_STORED | {"Range": f"bytes={start}-{end - 1}"})

    def read_at(start: int, count: int) -> bytes:
        if start >= length:
            return b""
        with ask_for(start, min(start + count, length)) as part:
            if part.status_code != 206:
                raise OSError("the server stopped answering range requests")
            return bytes(part.content)

    length = size or 0
    with requests.Session() as session:
        with ask_for(0, 1) if seekable and length else _request(session, "GET", url, {}) as reply:
            if reply.status_code != 206:
                yield Spool(reply.raw).reader() if seekable else reply.raw
                return
        yield io.BufferedReader(_RandomAccess(read_at, lambda: length), _RANGE_BYTES)


def filesystem_of(url: str) -> tuple[Any, str]:
    """Return fsspec's file system for a URL, and the path within it."""
    import fsspec

    filesystem, path = fsspec.core.url_to_fs(url)
    return filesystem, path


def compression_of(first_bytes: bytes) -> str | None:
    """Detect gzip, zstd, xz or bz2 from a file's first bytes."""
    if first_bytes.startswith(b"BZh") and first_bytes[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        return "bz2"
    for start, name in _COMPRESSION_MAGIC.items():
        if first_bytes.startswith(start):
            return name
    return None


def decompressed(stream: IO[bytes], compression: str) -> Any:
    """Return a stream of the decompressed bytes of `stream`."""
    if compression != "zstd":
        return import_module({"xz": "lzma"}.get(compression, compression)).open(stream, "rb")
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    # Crawls are often compressed with --long, which needs a larger window than the default.
    return zstd.open(stream, "rb", options={zstd.DecompressionParameter.window_log_max: 31})
