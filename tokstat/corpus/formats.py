"""Which format a file is in: by its first bytes, else its extension, else the shape of its first lines."""

import codecs
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from tokstat.corpus.file import HEAD_BYTES, File, compression_of
from tokstat.corpus.header import is_header
from tokstat.errors import TokstatError

FORMATS = ("text", "csv", "tsv", "xlsx", "json", "jsonl", "parquet", "tmx", "conllu")
EXTENSIONS = {f".{name}": name for name in FORMATS[1:]} | {".ndjson": "jsonl", ".tab": "tsv", ".xlsm": "xlsx"}
_NOT_READ = {
    rb"%PDF-": "a PDF. Save its text as a .txt file",
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as .xlsx or .txt, with no password",
    rb"\{\\rtf": "RTF. Save it as plain text",
    rb"(?s).{257}ustar[\0 ]|7z\xbc\xaf|Rar!\x1a": "an archive. Unpack it, and name the files in it",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture, not text",
    rb"ARROW1|\xff\xff\xff\xff": "an Arrow file. Save it as Parquet",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Run git lfs pull",
}


class NotACorpusError(TokstatError):
    """An empty or binary file: an error when the user named it, passed over when it only lies in a folder."""


def codec_name(encoding: str | None) -> str | None:
    try:
        if encoding:
            "".encode(encoding)
        return codecs.lookup(encoding).name if encoding else None
    except LookupError as error:
        raise TokstatError(
            f"unknown encoding {encoding!r}. Use a name such as cp1251, latin-1 or shift_jis."
        ) from error


def identify(file: File, expected: Sequence[str] = ()) -> File:
    """`file` with its compression and format filled in. `expected` holds the columns that the user named."""
    first = file.first_bytes()
    if compression := compression_of(first):
        file = replace(file, compression=compression)
        first = file.first_bytes()
    suffix = PurePosixPath(file.bare_name).suffix.lower()
    if re.match(rb"PAR1(\x15|$)", first):
        return replace(file, format="parquet")
    if first.startswith(b"PK\x03\x04"):
        if suffix in (".docx", ".odt", ".ods", ".epub", ".zip", ".xlsb", ".pptx"):
            fix = "Unpack it, and name the files in it" if suffix == ".zip" else "Save it as .txt, .csv or .xlsx"
            raise NotACorpusError(f"{file.name}: tokstat does not read {suffix} files. {fix}.")
        return replace(file, format="xlsx")
    for start, what in _NOT_READ.items():
        if re.match(start, first):
            raise NotACorpusError(f"{file.name} is {what}.")
    # UTF-16 without a BOM can be valid UTF-8, with a NUL beside each space and line end.
    head = _head(file)
    if head.count("\0") >= max(2, head.count("\n")) and file.encoding != "utf-8":
        raise NotACorpusError(
            f"{file.name} is full of NUL characters: it is binary, or UTF-16 with no BOM (add --encoding utf-16-le)."
            " If they belong to the text, add --encoding utf-8."
        )
    if not head:
        raise NotACorpusError(f"{file.name} is empty: it holds no text. Check the path, or the export that wrote it.")
    return replace(file, format=file.format or _text_format(head, EXTENSIONS.get(suffix), expected))


def _head(file: File) -> str:
    """The first text after any blank lines."""
    head = ""
    for block in file.blocks(HEAD_BYTES):
        if len(head := (head + block).lstrip()) > HEAD_BYTES // 8:
            break
    return head


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line, strict=False), dict)
    except (ValueError, RecursionError):
        return False


def _text_format(head: str, by_extension: str | None, expected: Sequence[str]) -> str:
    lines = [line for line in head.split("\n") if line.strip()]
    if len(head) > HEAD_BYTES // 8 and len(lines) > 1:
        lines.pop()  # it may be cut short
    if by_extension in ("json", "jsonl"):
        if len(lines) > 1 and re.fullmatch(r"\[\s*[^\s\[{].*\]\s*", lines[0]):  # an array of cells on each line
            return "jsonl"
        several = len(lines) > 1 or len(head) > HEAD_BYTES // 8
        one_a_line = several and (by_extension == "jsonl" or _is_object(lines[0]))
        return "jsonl" if one_a_line and not re.match(r"\[|\{\s*\n", head) else "json"
    if by_extension:
        return by_extension
    if _is_object(lines[0]):
        return "json" if len(lines) == 1 else "jsonl" if lines[1].lstrip().startswith("{") else "text"
    if re.match(r'(\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*"[^\n]*"\s*,\s*"', head):
        return "json"
    if re.match(r"(<[?!][^>]*>\s*)*<tmx\b", head):
        return "tmx"
    if re.match(r"(#.*\n)*1(-\d+)?(\t[^\t\n]+){9}\n", head):
        return "conllu"
    names = re.split("[,;\t]", lines[0].replace('"', ""))
    separator = re.search("[,;\t] ?|$", lines[0])
    recurs = separator and " " not in separator[0] and 2 * sum(separator[0] in line for line in lines) > len(lines)
    if is_header(names, expected) and (expected or recurs):
        return "tsv" if "\t" in lines[0] else "csv"
    tabs = {line.strip().count("\t") for line in lines}
    regular = len(lines) > 2 and len(tabs) == 1 and tabs != {0}
    return "tsv" if regular or ("\t" in lines[0] and any(map(str.isdecimal, expected))) else "text"
