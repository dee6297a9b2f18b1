"""`File`: one file of a corpus, local or remote and perhaps compressed, read as bytes, as text or as lines."""

import codecs
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any, Self

import webencodings

from tokstat.corpus.batch import BATCH_BYTES
from tokstat.corpus.streams import WEB_SCHEMES, ServerError, Spool, decompressed, filesystem_of, open_web
from tokstat.errors import TokstatError

SEGMENT_BYTES = 16 << 20
"""The longest segment that is read."""
RECORD_BYTES = 4 * SEGMENT_BYTES
"""The longest record. A record can hold several segments, and JSON's escapes can triple their size."""
HEAD_BYTES = 1 << 16
"""How much of a file is read to detect its format."""
COMPRESSED_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2")
_UNITS = {"parquet": "record", "arrow": "record", "xlsx": "row", "frame": "row", "memory": "item"}
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


@dataclass(frozen=True)
class Layout:
    """How a CSV file or a sheet is laid out: its column names, its header row and its separator."""

    names: tuple[str, ...]
    header_line: int
    """0 if the table has no header. Its columns are then named by their numbers."""
    known_names: int = 0
    """How many of the names are usual column names, languages, or names that the user gave."""
    title_rows: int = 0
    """How many rows of text are above the header."""
    certain: bool = False
    """Whether the header row is clearly a header."""
    separator: str = ""
    spaced: bool = False
    """Whether a space follows each separator."""


@dataclass(frozen=True, eq=False)
class Frame:
    """A table in memory. `records` yields its rows, with at least the columns whose names pass the given test."""

    records: Callable[[Callable[[str], bool]], Iterator[dict[str, Any]]]


@dataclass(frozen=True)
class File:
    """Where a file is, how the user named it, and how its text is stored.

    `locate` fills in what the path and the options say, and `formats.identify` what the contents show.
    """

    name: str
    """The name that messages show."""
    location: str = ""
    """An absolute path or a URL."""
    size: int | None = None
    spool: Spool | None = None
    """Set if the file is a pipe."""
    frame: Frame | None = None
    """Set if it is not a file, but a data frame or a dataset."""

    origin: str = ""
    """The path, folder or glob that the user wrote."""
    position: int = 0
    """The index of that value among the --corpus values."""
    label: str | None = None
    """The LANG of LANG=PATH."""
    named_directly: bool = True
    """Whether the user named this file itself, rather than a folder or a glob."""
    only_file: bool = True
    """Whether the corpus has no other files, so that --encoding affects only this one."""

    format: str | None = None
    format_given: bool = False
    """Whether the user gave the format, as in text:PATH."""
    encoding: str | None = None
    compression: str | None = None
    sheet: str | None = None
    layout: Layout | None = None

    start: int = 0
    end: int | None = None
    """`start` and `end` select a part of the file: the lines that begin in that range of bytes, or Parquet records."""

    def changed(self, **fields: Any) -> Self:
        """Return a copy with other values, like `dataclasses.replace`, which is too slow for a folder of many files."""
        copy = object.__new__(type(self))
        values = copy.__dict__
        values.update(self.__dict__, **fields)
        values.pop("lines_before", None)
        return copy

    @property
    def remote(self) -> bool:
        return "://" in self.location

    @property
    def name_without_sheet(self) -> str:
        return self.name.removesuffix(f"#{self.sheet}") if self.sheet else self.name

    @property
    def bare_name(self) -> str:
        """The name without its folder and its compression's extension."""
        return without_compression(self.name.replace("\\", "/").rstrip("/").rpartition("/")[2])

    @property
    def extension(self) -> str:
        stem, dot, suffix = self.name.rpartition(".")
        if dot + suffix.lower() in COMPRESSED_SUFFIXES or not (suffix.isalnum() and stem[-1:].isalnum()):
            stem, dot, suffix = self.bare_name.rpartition(".")
        return dot + suffix if stem and suffix else ""

    @property
    def text_size(self) -> int | None:
        """About how many bytes of text it holds."""
        if self.size is None:
            return None
        return self.size * (3 if self.compression or self.format in ("parquet", "xlsx") else 1)

    @property
    def unit(self) -> str:
        """What messages call the things that are numbered in this file."""
        return _UNITS.get(self.format or "", "line")

    @cached_property
    def lines_before(self) -> int:
        """The number of lines before `start`. Counting them is slow, so it is done only when a message needs it."""
        if not self.start or self.format == "parquet":
            return 0
        return sum(block.count("\n") for block in replace(self, start=0, end=self.start).blocks())

    def place(self, line: int) -> str:
        """Name a line for a message: `news.txt, line 12`. `line` is counted from `start`."""
        return f"{self.name}, {self.unit} {self.lines_before + line}"

    def too_long(self, line: int, limit: int) -> TokstatError:
        """Return the error for a segment or a record of over `limit` bytes."""
        what = "a segment" if limit == SEGMENT_BYTES else "a record"
        return TokstatError(
            f"{self.place(line)}: {what} is over the limit of {limit >> 20} MiB. Split it into shorter ones."
        )

    def byte_ranges(self, part_bytes: int) -> list["File"]:
        """Split the file into parts that together hold each line once. Only plain UTF-8 with line feeds is split."""
        plain = self.encoding in (None, "utf-8") and not self.compression and not self.location.startswith(WEB_SCHEMES)
        if not plain or not self.size or self.size <= part_bytes:
            return [self]
        first = self.first_bytes()
        if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or (b"\r" in first and b"\n" not in first):
            return [self]
        return [replace(self, start=start, end=start + part_bytes) for start in range(0, self.size, part_bytes)]

    def _open_stored(self) -> Any:
        if self.spool:
            return self.spool.reader()
        if not self.remote:
            return Path(self.location).open("rb")
        if self.location.startswith(WEB_SCHEMES):
            return open_web(self.location, self.size, seekable=self.format in ("parquet", "arrow", "xlsx"))
        filesystem, path = filesystem_of(self.location)
        return filesystem.open(path, "rb")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the file's bytes, decompressed. Any error inside the `with` block becomes a `TokstatError`."""
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self._open_stored())
                yield stack.enter_context(decompressed(stream, self.compression)) if self.compression else stream
        except (TokstatError, MemoryError):
            raise
        except Exception as error:  # each decompressor, file system and binary format has exceptions of its own
            raise unreadable(self.name, error, self.compression or self.format) from error

    def _read_small(self) -> bytes | None:
        """Return all of a local file of under `HEAD_BYTES`, plain or gzip, without the cost of setting up streams.

        Returns None for any other file, and on any error, which `open` then explains.
        """
        size = self.size
        if not size or size >= HEAD_BYTES or self.compression not in (None, "gzip") or self.remote:
            return None
        try:
            descriptor = os.open(self.location, _READ_ONLY)
            try:
                data = os.read(descriptor, size + 1)
            finally:
                os.close(descriptor)
            if len(data) != size:
                return None
            if not self.compression:
                return data
            member = zlib.decompressobj(zlib.MAX_WBITS | 16)
            data = member.decompress(data, HEAD_BYTES)
        except (OSError, zlib.error):
            return None
        return data if member.eof and not member.unused_data and len(data) < HEAD_BYTES else None

    def first_bytes(self) -> bytes:
        """Return the first `HEAD_BYTES` bytes, decompressed."""
        if (whole := self._read_small()) is not None:
            return whole
        with self.open() as stream:
            first = b""
            while len(first) < HEAD_BYTES and (more := stream.read(HEAD_BYTES - len(first))):
                first += more
            return first

    def _chunks(self, size: int) -> Iterator[bytes]:
        """Yield the bytes of the lines that begin between `start` and `end`."""
        if self.end is None and not self.start and (whole := self._read_small()):
            yield whole
            return
        with self.open() as stream:
            position, last = self.start, b"\n"
            if self.start:  # a line that began before `start` belongs to the previous part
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
        # webencodings looks for a BOM. But U+FEFF inside a file is text, and it mistakes UTF-32's BOM for UTF-16's.
        if self.start or codec.name == "utf-32":
            return codecs.iterdecode(self._chunks(size), codec.name)
        text: Iterator[str] = webencodings.iter_decode(
            self._chunks(size), webencodings.Encoding(codec.name, codec), "strict"
        )[0]
        return text

    def blocks(self, size: int = BATCH_BYTES) -> Iterator[str]:
        """Yield the text in blocks of about `size` bytes, with CR and CRLF turned into line feeds."""
        line_ends = io.IncrementalNewlineDecoder(None, translate=True)
        decoded_blocks = 0
        try:
            for text in self._decoded(size):
                holds_cr = "\r" in text or line_ends.getstate()[1]  # a CR may be waiting for its LF
                yield line_ends.decode(text) if holds_cr else text
                decoded_blocks += 1
        except UnicodeDecodeError as error:
            # The lines are counted by reading again, so that a valid file does not pay for counting them.
            seen = sum(block.count("\n") for block in islice(self.blocks(size), decoded_blocks))
            before = line_ends.decode(error.object[: error.start].decode(error.encoding, "replace"), final=True)
            place = self.place(seen + before.count("\n") + 1)
            raise TokstatError(f"{place}: {self._encoding_advice(error.encoding)}") from error
        except UnicodeError as error:
            raise TokstatError(f"{self.name}: not {self.encoding}: {error}. Check --encoding.") from error
        yield line_ends.decode("", final=True)

    def _encoding_advice(self, tried: str) -> str:
        if self.encoding or tried != "utf-8":
            scope = "" if self.only_file else ", which applies to all files"
            return f"not {self.encoding or tried}. Check --encoding{scope}."
        if self.only_file:
            return "not UTF-8. Name its encoding: --encoding cp1251 for Windows Cyrillic, cp1252 for Western."
        return (
            "not UTF-8. Convert this file to UTF-8, in an editor or with iconv. --encoding applies to all the files,"
            " and would garble any that are in another encoding."
        )

    def head(self) -> str:
        """Return the start of the text, without leading blank lines."""
        head = ""
        for block in self.blocks(HEAD_BYTES):
            if len(head := (head + block).lstrip()) > HEAD_BYTES // 8:
                break
        return head

    def lines(self, limit: int = SEGMENT_BYTES, size: int = BATCH_BYTES) -> Iterator[tuple[int, list[str]]]:
        """Yield (number of the first line, lines) for each block. A line of over `limit` bytes is an error."""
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
class AbsoluteLines(Sequence[int]):
    """Converts line numbers within a part of a file to numbers within the whole file, when they are looked up."""

    file: File
    numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return AbsoluteLines(self.file, self.numbers[index])
        return self.file.lines_before + self.numbers[index]


def without_compression(name: str) -> str:
    """Remove the extension of a compression from a file's name or path."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in COMPRESSED_SUFFIXES and stem[-1:] not in ("", "/") else name


def as_text(path: str) -> str:
    """Make a path valid Unicode. A byte that is not UTF-8 is written as `%FF`, so different names stay different."""
    if path.isascii():
        return path
    return re.sub("[\ud800-\udfff]", lambda found: f"%{ord(found[0]) & 0xFF:02X}", path)


def _rest_of_line(stream: IO[bytes]) -> Iterator[bytes]:
    while chunk := stream.read(HEAD_BYTES):
        before, line_feed, _ = chunk.partition(b"\n")
        yield before + line_feed
        if line_feed:
            return


def unreadable(name: str, error: Exception, kind: str | None = None) -> TokstatError:
    """Turn an exception from reading a file into a message. `kind` is the file's compression or format."""
    if isinstance(error, ServerError):
        return TokstatError(f"{name}: {error}. Try again later.")
    if isinstance(error, FileNotFoundError):
        return TokstatError(f"{name}: not found, or its server cannot be reached. Check the address.")
    if isinstance(error, OSError) and error.errno:
        return TokstatError(f"{name}: cannot be read: {error.strerror}. Check the path and who may read it.")
    reason = (str(error).splitlines() or [type(error).__name__])[0].rstrip(".")
    if kind in ("gzip", "zstd", "xz", "bz2", "parquet", "arrow", "xlsx"):
        return TokstatError(f"{name}: cannot be read as {kind}: {reason}. If it is cut off or damaged, get it again.")
    return TokstatError(f"{name}: cannot be read: {reason}.")
