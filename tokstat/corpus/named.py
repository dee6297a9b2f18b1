"""The corpora of the catalog: FLORES, NTREX and the built-in sample."""

import io
import tomllib
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from tokstat import store
from tokstat.corpus.file import File
from tokstat.corpus.source import Column, Rows, Source
from tokstat.errors import TokstatError, suggest
from tokstat.files import write_file
from tokstat.progress import notice, progress


class UnavailableError(TokstatError):
    """A named corpus is neither on this machine nor to be downloaded."""


@cache
def catalog() -> dict[str, Any]:
    return tomllib.loads((store.corpora_folder() / "catalog.toml").read_text(encoding="utf-8"))


def corpus_names() -> list[str]:
    variants = (f"ntrex:{variant}" for variant in catalog()["ntrex"]["variants"])
    return ["flores", "flores:dev", "flores:devtest", "ntrex", *variants, "sample"]


@dataclass(frozen=True)
class Named(Source):
    """Nothing is read or downloaded until `select` says which languages are wanted."""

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
        """Where it may be read from, other than the cache."""
        if self.family == "sample":
            return [store.corpora_folder() / "sample"]
        return [mirror / catalog()[self.family]["folder"]] if (mirror := store.mirror()) else []

    @property
    def caveats(self) -> list[str]:
        """What the catalog says that a user of these languages should know."""
        known = catalog()[self.family].get("caveats", {})
        return [known[language] for language in self.languages if language in known]

    def select(self, languages: Sequence[str]) -> Self:
        load = {"flores": _flores, "ntrex": _ntrex, "sample": _sample}[self.family]
        contents, documents = load(self.variant, languages)
        return replace(self, languages=tuple(languages), contents=tuple(contents), documents=documents)

    def split(self, part_bytes: int) -> list[Source]:
        pairs = zip(self.languages, self.contents, strict=True)
        return [replace(self, languages=(language,), contents=(content,)) for language, content in pairs]

    def rows(self) -> Iterator[Rows]:
        for language, content in zip(self.languages, self.contents, strict=True):
            texts = list(map(str.rstrip, map(bytes.decode, content.splitlines())))
            file = File(f"{self.title}, {language}")
            yield [Column(language, file, texts, range(1, len(texts) + 1), self.documents)]


def named_corpus(name: str) -> Named | None:
    """The corpus of this name, with all of its languages; None if `name` is no corpus's."""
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


Loaded = tuple[list[bytes], tuple[int, ...] | None]


def _sample(variant: str, languages: Sequence[str]) -> Loaded:
    contents = [(store.corpora_folder() / "sample" / f"{language}.txt").read_bytes() for language in languages]
    lines = range(len(contents[0].splitlines()))
    return contents, tuple(line // catalog()["sample"]["document_lines"] for line in lines)


def _ntrex(variant: str, languages: Sequence[str]) -> Loaded:
    entry, mirror = catalog()["ntrex"], store.mirror()
    files = entry["files"] | entry["variants"].get(variant, {})
    contents = []
    with progress(entry["title"], len(languages), "file") as advance:
        for filename, sha256 in map(files.get, languages):
            path = mirror / entry["folder"] / filename if mirror else None
            if path and path.is_file() and store.sha256_of(path) != sha256:
                notice(f"{path} is not NTREX's file (its SHA-256 differs), so it is not used.")
                path = None
            if not path or not path.is_file():
                path = store.download(entry["url"] + filename, sha256, filename)
            contents.append(path.read_bytes())
            advance(1)
    return contents, tuple(number for number, lines in enumerate(entry["document_lines"]) for _ in range(lines))


def _flores(split: str, languages: Sequence[str]) -> Loaded:
    entry, mirror = catalog()["flores"], store.mirror()
    members = [f"metadata_{split}.tsv", *(f"{split}/{language}.{split}" for language in languages)]
    if mirror and (mirror / entry["folder"]).is_dir():
        folder, count = mirror / entry["folder"], entry["splits"][split]
        metadata = _mirrored(folder / members[0], count + 1) if (folder / members[0]).exists() else None
        contents = [_mirrored(folder / member, count) for member in members[1:]]
    else:
        metadata, *contents = _cached(entry, members)
    if metadata is None:
        notice(
            f"The mirror's FLORES has no {members[0]}, so intervals resample runs of sentences, not its articles."
            " Unpack FLORES's archive into the mirror again."
        )
        return contents, None
    articles = groupby(line.split(b"\t")[0] for line in metadata.splitlines()[1:])
    return contents, tuple(number for number, (_, lines) in enumerate(articles) for _ in lines)


def _mirrored(path: Path, count: int) -> bytes:
    """The mirror's copy has no hash to check, so its shape is checked."""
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


def _cached(entry: dict[str, Any], members: list[str]) -> list[bytes]:
    """A tar.gz must be read from its start; repacked as a zip, each language is read alone, with a checksum."""
    path = store.cache_path(entry["sha256"], f"{entry['folder']}.zip")
    try:
        with zipfile.ZipFile(path) as repacked:
            return list(map(repacked.read, members))
    except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        pass  # absent or damaged
    try:
        archive = store.download(entry["url"], entry["sha256"], entry["url"].rpartition("/")[2])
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
