"""The corpora that have a name: FLORES, NTREX and the built-in sample."""

import io
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from tokstat import store
from tokstat.corpus.file import File
from tokstat.corpus.reader import Reader, Rows, TextColumn
from tokstat.errors import TokstatError, suggest
from tokstat.files import write_file
from tokstat.progress import notice, progress

_Contents = tuple[list[bytes], tuple[int, ...] | None]
"""Each language's file, and the document number of each line if that is known."""


class UnavailableError(TokstatError):
    """A named corpus is not on this machine and cannot be downloaded."""


@cache
def catalog() -> dict[str, Any]:
    return tomllib.loads((store.corpora_folder() / "catalog.toml").read_text(encoding="utf-8"))


def corpus_names() -> list[str]:
    variants = (f"ntrex:{variant}" for variant in catalog()["ntrex"]["variants"])
    return ["flores", "flores:dev", "flores:devtest", "ntrex", *variants, "sample"]


@dataclass(frozen=True)
class Named(Reader):
    """A corpus of the catalog. Nothing is read or downloaded until `select` says which languages are wanted."""

    family: str
    variant: str
    title: str
    credit: str
    languages: tuple[str, ...]
    contents: tuple[bytes, ...] = ()
    documents: tuple[int, ...] | None = None
    parallel = True
    clean = True

    @property
    def size(self) -> int:
        return sum(map(len, self.contents))

    @property
    def has_documents(self) -> bool:
        return self.documents is not None

    @property
    def length(self) -> int:
        """The number of segments in each language."""
        return len(self.contents[0].splitlines())

    @property
    def folders(self) -> list[Path]:
        """The folders outside the cache that it is read from."""
        if self.family == "sample":
            return [store.corpora_folder() / "sample"]
        folder = store.mirrored_folder(catalog()[self.family]["folder"])
        return [folder] if folder else []

    @property
    def caveats(self) -> list[str]:
        """The catalog's warnings about the selected languages."""
        known = catalog()[self.family].get("caveats", {})
        return [known[language] for language in self.languages if language in known]

    def _load(self, languages: Sequence[str]) -> _Contents:
        return {"flores": _flores, "ntrex": _ntrex, "sample": _sample}[self.family](self.variant, languages)

    def select(self, languages: Sequence[str]) -> Self:
        contents, documents = self._load(languages)
        if documents is None:
            notice(
                f"The mirror's FLORES has no metadata_{self.variant}.tsv, so intervals resample runs of sentences, not"
                " its articles. Unpack FLORES's archive into the mirror again."
            )
        return replace(self, languages=tuple(languages), contents=tuple(contents), documents=documents)

    def spread(self, languages: Sequence[str], count: int) -> list[list[str]]:
        """Return `count` evenly spaced segments of each language."""
        files = (content.splitlines() for content in self._load(languages)[0])
        return [[line.decode().rstrip() for line in lines[:: max(1, len(lines) // count)][:count]] for lines in files]

    def original_files(self, languages: Iterable[str]) -> dict[str, Path]:
        """Return the files that a mirror needs for these languages, by their names in it."""
        if self.family == "sample":
            return {}
        entry = catalog()[self.family]
        if folder := store.mirrored_folder(entry["folder"]):
            paths = sorted(filter(Path.is_file, folder.rglob("*")))
            return {f"{entry['folder']}/{path.relative_to(folder)}": path for path in paths}
        if self.family == "flores":
            archive = _flores_archive()
            return {archive.name: archive}
        paths = [_ntrex_file(self.variant, language) for language in languages]
        return {f"{entry['folder']}/{path.name}": path for path in paths}

    def split(self, part_bytes: int) -> list[Reader]:
        pairs = zip(self.languages, self.contents, strict=True)
        return [replace(self, languages=(language,), contents=(content,)) for language, content in pairs]

    def rows(self) -> Iterator[Rows]:
        for language, content in zip(self.languages, self.contents, strict=True):
            texts = list(map(str.rstrip, map(bytes.decode, content.splitlines())))
            file = File(f"{self.title}, {language}")
            yield [TextColumn(language, file, texts, range(1, len(texts) + 1), self.documents)]


def named_corpus(name: str) -> Named | None:
    """Return the corpus of this name with all its languages, or None if `name` does not name a corpus."""
    family, _, variant = name.lower().partition(":")
    if family not in ("flores", "ntrex", "sample"):
        return None
    known = {known.lower(): known for known in corpus_names()}
    if name.lower() not in known:
        choices = ", ".join(known for known in corpus_names() if known.startswith(family))
        raise TokstatError(f"there is no corpus {name!r}.{suggest(name, corpus_names())} Choose from {choices}.")
    entry, variant = catalog()[family], known[name.lower()].partition(":")[2]
    if family == "flores":
        variant, languages = variant or next(iter(entry["splits"])), entry["languages"]
    elif family == "ntrex":
        languages = entry["files"]
    else:
        languages = sorted(path.stem for path in (store.corpora_folder() / "sample").glob("*.txt"))
    return Named(family, variant, f"{entry['title']} {variant}".strip(), entry["credit"], tuple(languages))


def _sample(variant: str, languages: Sequence[str]) -> _Contents:
    contents = [(store.corpora_folder() / "sample" / f"{language}.txt").read_bytes() for language in languages]
    lines = range(len(contents[0].splitlines()))
    return contents, tuple(line // catalog()["sample"]["document_lines"] for line in lines)


def _ntrex(variant: str, languages: Sequence[str]) -> _Contents:
    entry, contents = catalog()["ntrex"], []
    with progress(entry["title"], len(languages), "file") as advance:
        for language in languages:
            contents.append(_ntrex_file(variant, language).read_bytes())
            advance(1)
    return contents, tuple(number for number, lines in enumerate(entry["document_lines"]) for _ in range(lines))


def _ntrex_file(variant: str, language: str) -> Path:
    entry = catalog()["ntrex"]
    filename, sha256 = entry["variants"].get(variant, {}).get(language) or entry["files"][language]
    return store.download(entry["url"] + filename, sha256, filename, entry["folder"])


def _flores(split: str, languages: Sequence[str]) -> _Contents:
    entry = catalog()["flores"]
    members = [f"metadata_{split}.tsv", *(f"{split}/{language}.{split}" for language in languages)]
    if folder := store.mirrored_folder(entry["folder"]):
        count = entry["splits"][split]
        metadata = _read_unpacked(folder / members[0], count + 1) if (folder / members[0]).exists() else None
        contents = [_read_unpacked(folder / member, count) for member in members[1:]]
    else:
        metadata, *contents = _read_archive(members)
    if metadata is None:
        return contents, None
    articles = groupby(line.split(b"\t")[0] for line in metadata.splitlines()[1:])
    return contents, tuple(number for number, (_, lines) in enumerate(articles) for _ in lines)


def _read_unpacked(path: Path, count: int) -> bytes:
    """Read a file of an unpacked FLORES. Only the archive has a hash, so check that the file has `count` lines."""
    fix = "Unpack FLORES's archive into the mirror again"
    try:
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        content.decode()
    except (OSError, UnicodeDecodeError) as error:
        raise TokstatError(f"{path} is missing or damaged. {fix}.") from error
    lines = content.splitlines()
    if (found := len(list(filter(bytes.strip, lines)))) != count or len(lines) != count:
        raise TokstatError(f"{path} has {found:,} lines of text in {len(lines):,}, and FLORES's has {count:,}. {fix}.")
    return content


def is_flores_here() -> bool:
    """Whether FLORES can be read without a download."""
    entry = catalog()["flores"]
    names = (entry["url"].rpartition("/")[2], f"{entry['folder']}.zip")
    is_stored = any(store.found_in(entry["sha256"], name, None, None) for name in names)
    return is_stored or store.mirrored_folder(entry["folder"]) is not None


def _flores_archive() -> Path:
    entry = catalog()["flores"]
    return store.download(entry["url"], entry["sha256"], entry["url"].rpartition("/")[2])


def _read_archive(members: list[str]) -> list[bytes]:
    """Read files of FLORES's archive, through a copy that is cached as a zip.

    A tar.gz must be read from its start. In a zip, each file can be read alone and has a checksum.
    """
    import zipfile
    import zlib

    entry = catalog()["flores"]
    path = store.cache_path(entry["sha256"], f"{entry['folder']}.zip")
    try:
        with zipfile.ZipFile(path) as repacked:
            return list(map(repacked.read, members))
    except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        pass  # absent or damaged
    try:
        archive = _flores_archive()
    except TokstatError as error:
        raise UnavailableError(str(error)) from error
    content = _repack(archive, entry["folder"])
    try:
        write_file(path, content.getvalue())
    except TokstatError as error:
        notice(f"{error} FLORES will be unpacked again next time.")
    with zipfile.ZipFile(content) as repacked:
        return list(map(repacked.read, members))


def _repack(archive: Path, folder: str) -> io.BytesIO:
    import tarfile
    import zipfile

    content = io.BytesIO()
    with (
        tarfile.open(archive, "r|gz") as source,
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target,
        progress("Unpacking FLORES") as advance,
    ):
        for member in source:
            if member.isfile() and (stream := source.extractfile(member)):
                target.writestr(member.name.removeprefix("./").removeprefix(f"{folder}/"), stream.read())
                advance(member.size)
    return content
