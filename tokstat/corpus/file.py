"""One file, wherever it lies and however it is compressed: its bytes, its text and its lines."""

import codecs
import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

import webencodings

from tokstat.corpus.batch import BATCH_BYTES
from tokstat.corpus.spool import Spool
from tokstat.errors import TokstatError
from tokstat.store import TIMEOUT_SECONDS

SEGMENT_BYTES = 16 << 20
RECORD_BYTES = 4 * SEGMENT_BYTES
"""A record holds several segments, and JSON's escapes can triple their size."""
HEAD_BYTES = 1 << 16
COMPRESSED_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2")


@dataclass(frozen=True)
class File:
    name: str
    """As messages show it."""
    location: str = ""
    """An absolute path or a URL."""
    size: int | None = None
    format: str | None = None
    stated: bool = False
    """Whether the user gave the format, as in text:PATH."""
    alone: bool = True
    """Whether it is the only file that --encoding applies to."""
    encoding: str | None = None
    compression: str | None = None
    spool: Spool | None = None
    sheet: str | None = None
    start: int = 0
    end: int | None = None
    """With `start`, the share to read: the lines that begin in these bytes, or these records of Parquet."""

    @property
    def remote(self) -> bool:
        return "://" in self.location

    @property
    def bare_name(self) -> str:
        """The name without its folder and its compression's extension."""
        name = PurePosixPath(self.name.replace("\\", "/"))
        return name.stem if name.suffix.lower() in COMPRESSED_SUFFIXES else name.name

    @property
    def extension(self) -> str:
        return PurePosixPath(self.bare_name).suffix

    @property
    def text_size(self) -> int | None:
        """About how many bytes of text it holds."""
        if self.size is None:
            return None
        return self.size * (3 if self.compression or self.format in ("parquet", "xlsx") else 1)

    @property
    def unit(self) -> str:
        return {"parquet": "record", "arrow": "record", "xlsx": "row", "memory": "item"}.get(self.format or "", "line")

    @cached_property
    def lines_before(self) -> int:
        """Counted only when a message needs it, since that reads all of the file before `start`."""
        if not self.start or self.format == "parquet":
            return 0
        return sum(block.count("\n") for block in replace(self, start=0, end=self.start).blocks())

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {self.lines_before + line}"

    def too_long(self, line: int, limit: int) -> TokstatError:
        what = "a segment" if limit == SEGMENT_BYTES else "a record"
        return TokstatError(
            f"{self.place(line)}: {what} is over the limit of {limit >> 20} MiB. Cut it into shorter ones."
        )

    def ranges(self, part_bytes: int) -> list["File"]:
        """Shares that together hold each line once; the whole file, unless it is plain UTF-8."""
        plain = self.encoding in (None, "utf-8") and not self.compression and not self.location.startswith("http")
        if not plain or not self.size or self.size <= part_bytes:
            return [self]
        if self.first_bytes().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or self._cr_only():
            return [self]
        return [replace(self, start=start, end=start + part_bytes) for start in range(0, self.size, part_bytes)]

    def _cr_only(self) -> bool:
        return b"\r" in (first := self.first_bytes()) and b"\n" not in first

    def _open_stored(self) -> Any:
        if self.spool:
            return self.spool.reader()
        if not self.remote:
            return Path(self.location).open("rb")
        # One request for the whole file, since a web server need not serve ranges.
        streamed = self.location.startswith("http") and self.format not in ("parquet", "arrow", "xlsx")
        filesystem, path = filesystem_of(self.location)
        return filesystem.open(path, "rb", **({"block_size": 0} if streamed else {}))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The file's bytes, decompressed. Whatever goes wrong while they are read becomes one message."""
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self._open_stored())
                yield stack.enter_context(_decompressed(stream, self.compression)) if self.compression else stream
        except (TokstatError, MemoryError):
            raise
        except Exception as error:  # each decompressor, file system and binary format has exceptions of its own
            raise unreadable(self.name, error, self.compression or self.format) from error

    def first_bytes(self) -> bytes:
        with self.open() as stream:
            first = b""
            while len(first) < HEAD_BYTES and (more := stream.read(HEAD_BYTES - len(first))):
                first += more
            return first

    def _chunks(self, size: int) -> Iterator[bytes]:
        with self.open() as stream:
            position, last = self.start, b"\n"
            if self.start:  # the line that is under way belongs to the share before
                stream.seek(self.start - 1)
                position += sum(map(len, _rest_of_line(stream))) - 1
                stream.seek(position)
            while self.end is None or position < self.end:
                if not (chunk := stream.read(size if self.end is None else min(size, self.end - position))):
                    return
                position, last = position + len(chunk), chunk[-1:]
                yield chunk
            if last != b"\n":
                yield from _rest_of_line(stream)

    def _decoded(self, size: int) -> Iterator[str]:
        codec = codecs.lookup(self.encoding or "utf-8")
        # U+FEFF inside a file is text, and webencodings would take UTF-32's BOM for UTF-16's.
        if self.start or codec.name == "utf-32":
            return codecs.iterdecode(self._chunks(size), codec.name)
        text: Iterator[str] = webencodings.iter_decode(
            self._chunks(size), webencodings.Encoding(codec.name, codec), "strict"
        )[0]
        return text

    def blocks(self, size: int = BATCH_BYTES) -> Iterator[str]:
        """The text in pieces of any length, with every kind of line end as a line feed."""
        line_ends = io.IncrementalNewlineDecoder(None, translate=True)
        good = 0
        try:
            for text in self._decoded(size):
                holds_cr = "\r" in text or line_ends.getstate()[1]  # a CR may be waiting for its LF
                yield line_ends.decode(text) if holds_cr else text
                good += 1
        except UnicodeDecodeError as error:
            # Reading again to count the lines keeps that cost off every file that has no fault.
            seen = sum(block.count("\n") for block in islice(self.blocks(size), good))
            before = line_ends.decode(error.object[: error.start].decode(error.encoding, "replace"), final=True)
            place = self.place(seen + before.count("\n") + 1)
            raise TokstatError(f"{place}: {self._encoding_advice(error.encoding)}") from error
        except UnicodeError as error:
            raise TokstatError(f"{self.name}: not {self.encoding}: {error}. Check --encoding.") from error
        yield line_ends.decode("", final=True)

    def _encoding_advice(self, tried: str) -> str:
        if self.encoding or tried != "utf-8":
            return (
                f"not {self.encoding or tried}. Check --encoding{'' if self.alone else ', which applies to all files'}."
            )
        if self.alone:
            return "not UTF-8. Name its encoding: --encoding cp1251 for Windows Cyrillic, cp1252 for Western."
        return (
            "not UTF-8. Convert this file to UTF-8, in an editor or with iconv. --encoding applies to all the files,"
            " and would garble any that are in another encoding."
        )

    def head(self) -> str:
        """The first text after any blank lines."""
        head = ""
        for block in self.blocks(HEAD_BYTES):
            if len(head := (head + block).lstrip()) > HEAD_BYTES // 8:
                break
        return head

    def lines(self, limit: int = SEGMENT_BYTES, size: int = BATCH_BYTES) -> Iterator[tuple[int, list[str]]]:
        """Runs of lines without their ends, each run after the number of its first."""
        number = 1
        unfinished: list[str] = []
        unfinished_bytes = 0
        for block in self.blocks(size):
            lines = block.split("\n")
            unfinished.append(lines[0])
            unfinished_bytes += len(lines[0].encode())
            if unfinished_bytes > limit:
                raise self.too_long(number, limit)
            if len(lines) > 1:
                lines[0] = "".join(unfinished)
                unfinished = [lines.pop()]
                unfinished_bytes = len(unfinished[0].encode())
                yield number, lines
                number += len(lines)
        if unfinished_bytes:
            yield number, ["".join(unfinished)]


@dataclass(frozen=True)
class TrueLines(Sequence[int]):
    """Line numbers within a share of a file, read as numbers within the whole."""

    file: File
    numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return TrueLines(self.file, self.numbers[index])
        return self.file.lines_before + self.numbers[index]


def as_text(path: str) -> str:
    """A path as valid text. A byte that is not UTF-8 is written as in a URL, so different names stay different."""
    return re.sub("[\ud800-\udfff]", lambda found: f"%{ord(found[0]) & 0xFF:02X}", path)


def filesystem_of(url: str) -> tuple[Any, str]:
    """fsspec's file system for a URL, and the path within it."""
    import fsspec

    options = {}
    if url.startswith("http"):
        from aiohttp import ClientTimeout

        # By default aiohttp ends any download after five minutes, and ignores the user's proxy.
        timeout = ClientTimeout(sock_connect=TIMEOUT_SECONDS, sock_read=TIMEOUT_SECONDS)
        options["client_kwargs"] = {"timeout": timeout, "trust_env": True}
    filesystem, path = fsspec.core.url_to_fs(url, **options)
    return filesystem, path


def _rest_of_line(stream: IO[bytes]) -> Iterator[bytes]:
    while chunk := stream.read(HEAD_BYTES):
        before, line_feed, _ = chunk.partition(b"\n")
        yield before + line_feed
        if line_feed:
            return


def compression_of(first_bytes: bytes) -> str | None:
    if first_bytes.startswith(b"BZh") and first_bytes[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        return "bz2"
    magic = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd", b"P*M\x18": "zstd"}
    return next((name for start, name in magic.items() if first_bytes.startswith(start)), None)


def _decompressed(stream: IO[bytes], compression: str) -> Any:
    if compression != "zstd":
        return import_module({"xz": "lzma"}.get(compression, compression)).open(stream, "rb")
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    # Crawls are often packed with --long, which the default window refuses.
    return zstd.open(stream, "rb", options={zstd.DecompressionParameter.window_log_max: 31})


def unreadable(name: str, error: Exception, kind: str | None = None) -> TokstatError:
    if isinstance(error, FileNotFoundError):
        return TokstatError(f"{name}: not found, or its server cannot be reached. Check the address.")
    if isinstance(error, OSError) and error.errno:
        return TokstatError(f"{name}: cannot be read: {error.strerror}. Check the path and who may read it.")
    reason = (str(error).splitlines() or [type(error).__name__])[0].rstrip(".")
    if kind in ("gzip", "zstd", "xz", "bz2", "parquet", "arrow", "xlsx"):
        return TokstatError(f"{name}: cannot be read as {kind}: {reason}. If it is cut off or damaged, get it again.")
    return TokstatError(f"{name}: cannot be read: {reason}.")
