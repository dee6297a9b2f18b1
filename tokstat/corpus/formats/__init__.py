"""Detects a file's format, and calls the module that reads that format.

To add a format:

1. Add its name to `FORMATS`. That makes `.NAME` its extension and `NAME:PATH` a way to ask for it. A binary format also
   needs its first bytes in `identify`.
2. Write a module with a function that yields (line number, record), as `tmx.tmx_records` does, and add a case for it to
   `records_of`. Columns, languages and chat are then handled as for any other table.

A format that has no records, as plain text and CoNLL-U have none, gets a `FileReader` subclass in step 2 instead, which
`open_files` chooses.
"""

import codecs
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from tokstat.corpus.batch import BATCH_BYTES
from tokstat.corpus.fields import Record
from tokstat.corpus.file import HEAD_BYTES, File
from tokstat.corpus.formats.delimited import delimited_rows, find_layout
from tokstat.corpus.formats.header import HEAD_ROWS, is_header, records_under
from tokstat.corpus.formats.json_records import json_records, jsonl_records
from tokstat.corpus.formats.tmx import tmx_records
from tokstat.corpus.streams import compression_of
from tokstat.errors import TokstatError
from tokstat.progress import notice

FORMATS = ("text", "csv", "tsv", "xlsx", "json", "jsonl", "parquet", "arrow", "tmx", "conllu")
EXTENSIONS = {f".{name}": name for name in FORMATS[1:]} | {".ndjson": "jsonl", ".tab": "tsv", ".xlsm": "xlsx"}
_CONTROLS = bytes([*range(9), *range(14, 27), *range(28, 32)])
_NOT_READ = {
    rb"%PDF-": "a PDF. Save its text as a .txt file",
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as .xlsx or .txt, with no password",
    rb"\{\\rtf": "RTF. Save it as plain text",
    rb"(?s:.{257})ustar[\0 ]|7z\xbc\xaf|Rar!\x1a": "an archive. Unpack it, and name the files in it",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture, not text",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run git lfs pull",
}
"""The first bytes of files that cannot be read, and what to tell the user."""
_MARKUP = {
    "HTML or XML, whose tags": (
        r"html?|xhtml|xml|sgml?|xlf|\w*xliff|ttml|tei|svg",
        # A declaration, or an element that is closed later and is not a bare token such as <s>.
        r"(?is:(<!--.*?-->\s*)*+(<\?xml|<!doctype|<html"
        r"|<(?=[\w:-]++(\s+[\w:-]+=|>\n)|(p|div|h\d)>)(?P<tag>[\w:-]++)(.*</(?P=tag)>|.{8000})))",
    ),
    "LaTeX, whose commands": (r"tex", r"(%.*\n|\n)*+\\documentclass"),
    "a subtitle file, whose timings": (
        r"srt|vtt|ass|ssa|sbv|lrc|sub|textgrid",
        r"WEBVTT|\[Script Info\]|(\d+\s+|\[)?[\d:]+:\d\d[,.]\d+( *--> *|,)\d+:\d\d",
    ),
    "a web archive, whose headers": (r"warc|wet|wat", r"WARC/\d"),
    "a file of keys and values, whose keys": (
        r"pot?|ya?ml|toml|ini|properties|strings|ftl",
        r'(#.*\n|\n)*+msg(id|ctxt) "',
    ),
}
"""Formats that mix text with markup and have no reader. Each has patterns for its extensions and for its start."""
_ANY_NOT_READ = re.compile(b"|".join(_NOT_READ))
_ANY_MARKUP = re.compile("|".join(opening for _, opening in _MARKUP.values()))
_ARROW = re.compile(rb"(?s)ARROW1\0|\xff{4}...\0")
_PARQUET = re.compile(rb"PAR1(\x15|$)")
_JSON = re.compile(r'(\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^\n]*"\s*,\s*"')
_TMX = re.compile(r"(<[?!][^>]*>\s*)*<tmx\b")
_CONLLU = re.compile(r"(#.*\n)*1(-\d+)?(\t[^\t\n]+){9}\n")
_SEPARATOR = re.compile("[,;\t] ?")
_KEYED_LINES = re.compile(r"((?=([!-/:-{]*\d){3})(?![\d.()]+ )[!-{]{6,}[ |].+\n){10}")
"""Ten lines that begin with an id, a file name or a time: a word with three digits that is not a clause number."""
_OWN_SIGNATURE = r'(?m)^tokstat: \d\S* \\?\| tokenizers:|\A\{\s*"signature": \{\s*"tokstat":'


class NotACorpusError(TokstatError):
    """A file has no text to read. That is an error if the user named the file, and a notice if it is in a folder."""


def records_of(
    file: File, wanted: Callable[[str], bool] | None = None, size: int = BATCH_BYTES
) -> Iterator[tuple[int, Record]]:
    """Yield (line number, record) for a file that `find_tables` returned, reading about `size` bytes at a time.

    Formats that store columns separately leave out those that are not `wanted`.
    """
    match file.format:
        case "csv" | "tsv" if file.layout:
            return records_under(file.layout, delimited_rows(file, file.layout), file)
        case "xlsx" if file.layout:
            from tokstat.corpus.formats.xlsx import sheet_rows

            return records_under(file.layout, sheet_rows(file), file)
        case "json":
            return json_records(file, size)
        case "jsonl":
            return jsonl_records(file, size)
        case "parquet":
            from tokstat.corpus.formats.parquet import parquet_records

            return parquet_records(file, wanted)
        case "arrow":
            from tokstat.corpus.formats.arrow import arrow_records

            return arrow_records(file, wanted)
        case "tmx":
            return tmx_records(file, size)
        case "frame" if file.frame:
            return enumerate(file.frame.records(wanted or (lambda _: True)), 1)
    raise ValueError(f"{file.name} is not a table")


def first_records(file: File) -> list[Record]:
    """Return the records from which a table's columns are chosen."""
    # A translation memory needs more, since its units need not all have the same languages.
    count = 25 * HEAD_ROWS if file.format == "tmx" else HEAD_ROWS
    records: list[Record] = []
    size = 0
    for _, record in islice(records_of(file, size=HEAD_BYTES), count):
        records.append(record)
        if (size := size + len(repr(record))) > 4 * BATCH_BYTES:
            break
    return records


def split_table(file: File, part_bytes: int) -> list[File]:
    """Split a table into parts of about `part_bytes` that can be read separately, if its format allows that."""
    if file.format == "parquet":
        from tokstat.corpus.formats.parquet import row_group_shares

        return row_group_shares(file, part_bytes)
    return file.byte_ranges(part_bytes) if file.format == "jsonl" else [file]


def find_tables(file: File, expected: Sequence[str] = (), needs_header: bool = False) -> list[File]:
    """Return the tables in a file, ready for `records_of`. There is one, unless the file is a workbook.

    `expected` holds the column names that the user gave, in lower case. With `needs_header`, some row is taken as the
    header even if it looks like text.
    """
    if file.format in ("csv", "tsv"):
        tables = [replace(file, layout=find_layout(file, expected, needs_header))]
    elif file.format == "xlsx":
        from tokstat.corpus.formats.xlsx import find_sheets

        tables = find_sheets(file, expected, needs_header)
    else:
        return [file]
    for table in tables:
        layout = table.layout
        if layout and layout.header_line and (layout.title_rows or not (layout.certain or needs_header)):
            above = "; the rows above it are skipped" if layout.title_rows else ""
            is_guess = not (layout.known_names or needs_header)
            fix = " If it is text, give --column by number, as in --column 1." if is_guess else ""
            notice(f"{table.place(layout.header_line)} is taken as the header{above}.{fix}")
    return tables


def codec_name(encoding: str | None) -> str | None:
    """Return Python's name for a text encoding. Raises if there is no such encoding."""
    try:
        if encoding:
            "".encode(encoding)
        return codecs.lookup(encoding).name if encoding else None
    except LookupError as error:
        raise TokstatError(
            f"unknown encoding {encoding!r}. Use a name such as cp1251, latin-1 or shift_jis."
        ) from error


def identify(file: File, expected: Sequence[str] = ()) -> File:
    """Return `file` with its compression and format filled in. Raises `NotACorpusError` if it has no text to read.

    The format is detected from the first bytes, else from the extension, else from the first lines. `expected` holds
    the column names that the user gave, in lower case.
    """
    if file.frame:
        return file
    first = file.first_bytes()
    if compression := compression_of(first):
        file = file.changed(compression=compression)
        first = file.first_bytes()
    suffix = file.extension.lower()
    if _PARQUET.match(first):
        return replace(file, format="parquet")
    if _ARROW.match(first):
        return replace(file, format="arrow")
    if first.startswith(b"PK\x03\x04"):
        if suffix not in ("", ".xlsx", ".xlsm", ".xls", ".csv", ".txt") and file.format != "xlsx":
            fix = "Unpack it, and name the files in it" if suffix == ".zip" else "Save it as .txt, .csv or .xlsx"
            raise NotACorpusError(f"{file.name}: tokstat does not read {suffix} files. {fix}.")
        return replace(file, format="xlsx")
    if _ANY_NOT_READ.match(first):
        what = next(what for start, what in _NOT_READ.items() if re.match(start, first))
        raise NotACorpusError(f"{file.name} is {what}.")
    if first.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        file = replace(file, encoding="utf-32")
    _check_is_text(file, first)
    if not (head := file.head()):
        advice = " Check the path, or the export that wrote it." if file.named_directly else ""
        raise NotACorpusError(f"{file.name} is empty.{advice}")
    if file.format:
        return file
    if "tokstat" in head and re.search(_OWN_SIGNATURE, head):
        raise NotACorpusError(f"{file.name} is a result that tokstat wrote. To measure it, write text:{file.name}.")
    format = _text_format(head, EXTENSIONS.get(suffix), expected)
    path = file.location if file.spool else file.name
    if format != "tmx" and (markup := _markup(suffix, head)):
        raise NotACorpusError(
            f"{file.name} is {markup} would be counted as text. Save the text alone or, to measure the file as it is,"
            f" write text:{path}."
        )
    if not format:
        raise TokstatError(
            f"{file.name} looks like a table, but not all its lines have equally many tabs. To read it as one, write"
            f" tsv:{path}; to measure whole lines, write text:{path}."
        )
    if format == "text" and _KEYED_LINES.match(head):
        raise NotACorpusError(
            f"{file.name} has an id or a time at the start of each line, which would be counted as text. Save the text"
            f" alone or, to measure the file as it is, write text:{path}."
        )
    return file.changed(format=format)


@lru_cache(maxsize=256)
def _markup_by_extension(suffix: str) -> str | None:
    return next((what for what, (extensions, _) in _MARKUP.items() if re.fullmatch(extensions, suffix[1:])), None)


def _markup(suffix: str, head: str) -> str | None:
    """Return the first kind of `_MARKUP` that a file's extension or its start shows."""
    by_extension = _markup_by_extension(suffix)
    if suffix in (".md", ".markdown") or not _ANY_MARKUP.match(head):  # Markdown may open with HTML
        return by_extension
    return next(what for what, (_, opening) in _MARKUP.items() if what == by_extension or re.match(opening, head))


def _check_is_text(file: File, first: bytes) -> None:
    """Raise if the first bytes are binary data, or UTF-16 that nothing declares."""
    wide = (file.encoding or "").startswith(("utf-16", "utf-32"))
    if wide or first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return
    controls = len(first) - len(first.translate(None, _CONTROLS))
    if not controls or controls < (many := max(2, first.count(b"\n"))):
        return  # if it is in another encoding, reading will report that by line
    is_utf8 = "\ufffd" not in first.decode(errors="replace")[:-1]
    if is_utf8 and (file.encoding == "utf-8" or first.count(0) < many):
        return
    # UTF-16 has a NUL beside each space and line end, and never three in a row.
    if b"\0\0\0" in first or not re.search(rb"[ \n]\0|\0[ \n]", first[:400]):
        raise NotACorpusError(f"{file.name} is not text, but binary data. Name the files that hold the text.")
    fix = "add --encoding utf-16-le"
    if not file.only_file:
        fix = f"convert it to UTF-8, or {fix} if all the files are like it"
    raise NotACorpusError(
        f"{file.name} is full of NUL characters. If it is UTF-16 with no BOM, {fix}. If they belong to the text, add"
        " --encoding utf-8."
    )


def _is_object(line: str) -> bool:
    try:
        return line.lstrip().startswith("{") and isinstance(json.loads(line, strict=False), dict)
    except (ValueError, RecursionError):
        return False


def _text_format(head: str, by_extension: str | None, expected: Sequence[str]) -> str | None:
    """Return the format of a text file that starts with `head`, or None if it could be either TSV or plain text."""
    lines = list(filter(str.strip, head.split("\n")))
    if len(head) > HEAD_BYTES // 8 and len(lines) > 1:
        lines.pop()  # it may be incomplete
    if len(lines) > 1 and lines[1].startswith("[{") and re.match(r'\[\{"(role|from|content)":', lines[0]):
        return "jsonl"  # a conversation on each line
    if by_extension in ("json", "jsonl"):
        if len(lines) > 1 and re.fullmatch(r"\[\s*[^\s\[{].*\]\s*", lines[0]):  # an array of cells on each line
            return "jsonl"
        several = len(lines) > 1 or len(head) > HEAD_BYTES // 8
        one_per_line = several if by_extension == "jsonl" else len(lines) > 1 and _is_object(lines[0])
        return "jsonl" if one_per_line and not re.match(r"\[|\{\s*\n", head) else "json"
    if by_extension:
        return by_extension
    if _is_object(lines[0]):
        return "json" if len(lines) == 1 else "jsonl" if lines[1].lstrip().startswith("{") else "text"
    if _JSON.match(head):
        return "json"
    if _TMX.match(head):
        return "tmx"
    if _CONLLU.match(head):
        return "conllu"
    separator = _SEPARATOR.search(lines[0])
    recurs = separator and " " not in separator[0] and 2 * sum(separator[0] in line for line in lines) > len(lines)
    if (expected or recurs) and is_header(re.split("[,;\t]", lines[0].replace('"', "")), expected):
        return "tsv" if "\t" in lines[0] else "csv"
    if "\t" not in head:
        return "text"
    ((tabs, alike),) = Counter(line.strip().count("\t") for line in lines).most_common(1)
    if tabs and alike > max(2, len(lines) / 2):
        return "tsv" if alike == len(lines) or expected else None
    return "tsv" if "\t" in lines[0] and any(map(str.isdecimal, expected)) else "text"
