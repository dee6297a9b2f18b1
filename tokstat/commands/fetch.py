"""`tokstat list` and `tokstat fetch`: what is there by name, and getting it ahead of need."""

import filecmp
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tokstat import store
from tokstat.corpus import open_corpus
from tokstat.corpus.named import catalog as corpus_catalog
from tokstat.corpus.named import named_corpus
from tokstat.errors import TokstatError
from tokstat.files import check_can_be_folder, write_file
from tokstat.measure.signature import sign
from tokstat.render.views import Column, View, label
from tokstat.result import Result
from tokstat.tokenizer import catalog
from tokstat.tokenizer.hub import Listing, parse_hub_id
from tokstat.tokenizer.loading import load_from, unknown_name
from tokstat.tokenizer.model_folder import (
    CLASS_FILES,
    COMPANIONS,
    MIRROR_LISTING,
    OTHER_TOKENIZERS,
    TOKENIZER_FILES,
    TOKENIZERS,
    ModelFolder,
    mirror_name,
)


def _tokenizer_files(name: str) -> Iterator[tuple[Path | Listing, str]]:
    """All that `compare` and `extend` read. A repository's listing comes last, to mark its copy as whole."""
    entry = catalog.by_alias(name)
    if entry and entry.sha256:
        yield catalog.fetch(entry), entry.file
        yield from ((path, path.name) for path in catalog.fetch_companions(entry).values())
        return
    if not entry and os.path.exists(os.path.expanduser(name)):  # noqa: PTH110, PTH111 (Path raises on a long name)
        raise TokstatError("it is on this machine already, and a mirror would not serve it. Copy it as it is.")
    if not (hub_id := (str(entry.hub), entry.revision) if entry else parse_hub_id(name)):
        raise unknown_name(name)
    model = ModelFolder.on_hub(*hub_id, name)
    patterns = [*TOKENIZER_FILES, *OTHER_TOKENIZERS]
    if not model.names(*TOKENIZERS, *OTHER_TOKENIZERS):
        patterns += CLASS_FILES
    files = model.files(*patterns)
    model.files(*(pattern for pattern in COMPANIONS if not pattern.endswith(".safetensors")))  # for `export`
    load_from(model, "llama3")  # finds a damaged file; for that, any pattern will do for a rank file
    yield from ((path, f"{mirror_name(*hub_id)}/{file}") for file, path in files.items())
    yield Listing(str(model.revision), list(files)), f"{mirror_name(*hub_id)}/{MIRROR_LISTING}"


def _files(name: str, languages: Sequence[str] | None) -> Iterator[tuple[Path | Listing, str]]:
    """Get the named thing, and yield each of its files with the name that it has in a mirror."""
    if not (named := named_corpus(name)):
        yield from _tokenizer_files(name)
        return
    opened, about, mirror = open_corpus(name, languages, baseline="eng"), corpus_catalog()[named.family], store.mirror()
    unpacked = mirror / about["folder"] if mirror and "folder" in about else None
    if unpacked and unpacked.is_dir():
        for path in sorted(filter(Path.is_file, unpacked.rglob("*"))):
            yield path, f"{about['folder']}/{path.relative_to(unpacked)}"
    elif named.family == "flores":
        archive = about["url"].rpartition("/")[2]
        yield store.download(about["url"], about["sha256"], archive), archive
    elif named.family == "ntrex":
        files = about["files"] | about["variants"].get(named.variant, {})
        for filename, sha256 in map(files.get, dict.fromkeys([*opened.languages, opened.baseline])):
            yield store.download(about["url"] + filename, sha256, filename), f"{about['folder']}/{filename}"


def _copy(files: list[tuple[Path | Listing, str]], mirror: Path) -> None:
    """A file that is there already may be the user's own, so it stays."""
    for content, name in files:
        there = mirror / name
        if isinstance(content, Path) and there.exists() and not filecmp.cmp(content, there, shallow=False):
            raise TokstatError(f"{there} exists with other content. Move it away, or choose another -o.")
    for content, name in files:
        if isinstance(content, Listing):
            content.write(mirror / name)
        elif not (mirror / name).exists():
            write_file(mirror / name, content.read_bytes())


def fetch(names: Sequence[str], languages: Sequence[str] | None = None, mirror: Path | None = None) -> Result:
    """Download tokenizers and corpora into the cache, and copy them to a `mirror` folder if one is given."""
    if mirror:
        check_can_be_folder(mirror)
    wanted = [name.strip() for group in names for name in group.split(",") if name.strip()]
    if "all" in wanted:
        wanted = [entry.alias for entry in catalog.entries()] + ["flores", "ntrex"] + wanted
    rows, failures = [], []
    for name in dict.fromkeys(name for name in wanted if name != "all"):
        try:
            files = list(_files(name, languages))
            if mirror:
                _copy(files, mirror)
        except TokstatError as error:
            failures.append(f"{name}: {error}")
        else:
            sizes = [path.stat().st_size for path, _ in files if isinstance(path, Path)]
            rows.append({"name": name, "files": len(sizes), "bytes": sum(sizes)})
    if not rows:
        raise TokstatError("\n".join(failures) or "name what to fetch. `tokstat list` shows the names.")
    columns = [label("name", "name"), Column("files", "files"), Column("MB", lambda row: f"{row['bytes'] / 1e6:.1f}")]
    advice = f"Copy {mirror} to the other machine, and set TOKSTAT_MIRROR to it there."
    summary = [advice if mirror else "They now work with TOKSTAT_OFFLINE=1. To carry them elsewhere, add -o FOLDER."]
    return Result(rows, sign(), [View("Fetched", columns, rows)], summary, failures=failures)
