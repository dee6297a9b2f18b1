"""`tokstat list` and `tokstat fetch`: what is there by name, and getting it ahead of need."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tokstat import store
from tokstat.atomic import write_file
from tokstat.corpus import open_corpus
from tokstat.corpus.named import catalog as corpus_catalog
from tokstat.corpus.named import named_corpus
from tokstat.errors import TokstatError
from tokstat.languages import language_name
from tokstat.loaders import catalog, load_tokenizer
from tokstat.result import Column, Result, Row, View, label, sign

_CORPORA = ("flores", "flores:dev", "ntrex", "sample")


def _whereabouts(entry: catalog.Entry) -> str:
    mirror = store.mirror()
    if mirror and (mirror / entry.file).is_file():
        return "mirror"
    return "cache" if entry.sha256 and store.cache_path(entry.sha256, entry.file).is_file() else ""


def list_names() -> Result:
    """The tokenizers' aliases and the corpora's names. Nothing is downloaded."""
    tokenizers: list[Row] = [
        {
            "kind": "tokenizer",
            "name": entry.alias,
            "also": entry.also,
            "description": entry.models,
            "source": entry.hub or entry.wheel or "OpenAI",
            "address": entry.address,
            "sha256": entry.sha256,
            "found_in": _whereabouts(entry) or None,
        }
        for entry in catalog.entries()
    ]
    corpora: list[Row] = [
        {
            "kind": "corpus",
            "name": name,
            "description": one.title,
            "source": one.credit,
            "languages": len(one.languages),
        }
        for name in _CORPORA
        if (one := named_corpus(name))
    ]
    alias = label("tokenizer", lambda row: ", ".join([row["name"], *row["also"][:1]]))
    views = [
        View(
            "Tokenizers",
            [alias, label("models", "description"), label("from", "source"), label("here", "found_in")],
            tokenizers,
            [f"Without --tokenizers: {', '.join(catalog.DEFAULT_TOKENIZERS)}. A Hub id, folder or file works too."],
        ),
        View(
            "Parallel corpora",
            [label("corpus", "name"), Column("languages", "languages"), label("credit", "source")],
            corpora,
            ["`tokstat list flores` shows a corpus's languages."],
        ),
    ]
    return Result(tokenizers + corpora, sign(), views, [f"The cache is {store.home()}."])


def list_languages(corpus: str) -> Result:
    if not (named := named_corpus(corpus)):
        raise TokstatError(f"{corpus!r} is not a named corpus. Choose from {', '.join(_CORPORA)}.")
    rows = [{"language": code, "name": language_name(code)} for code in named.languages]
    view = View(f"Languages of {named.title}", [label("code", "language"), label("language", "name")], rows)
    return Result(rows, sign(corpus=named.title), [view])


def _folder(hub_id: str) -> str:
    return hub_id.replace("/", "--")


def _files(name: str, languages: Sequence[str] | None, copied: bool) -> Iterator[tuple[Path, str]]:
    """Get the named thing, and yield each of its files with the name that it has in a mirror."""
    if not (named := named_corpus(name)):
        entry, path = catalog.by_alias(name), load_tokenizer(name).source.path
        if not entry and Path(name).expanduser().exists():
            raise TokstatError("it is on this machine already, and a mirror would not serve it. Copy it as it is.")
        if path:
            yield path, entry.file if entry else f"{_folder(name)}/{path.name}"
        elif copied:
            raise TokstatError("it has no tokenizer file that stands alone. Copy its files with `hf download`.")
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


def fetch(names: Sequence[str], languages: Sequence[str] | None = None, mirror: Path | None = None) -> Result:
    """Download tokenizers and corpora into the cache, and copy them to a `mirror` folder if one is given."""
    wanted = [name.strip() for group in names for name in group.split(",") if name.strip()]
    if "all" in wanted:
        wanted = [entry.alias for entry in catalog.entries()] + ["flores", "ntrex"] + wanted
    rows, failures = [], []
    for name in dict.fromkeys(name for name in wanted if name != "all"):
        try:
            files = list(_files(name, languages, mirror is not None))
            for path, mirrored in files if mirror else ():
                write_file(Path(mirror or "", mirrored), path.read_bytes())
        except TokstatError as error:
            failures.append(f"{name}: {error}")
        else:
            rows.append({"name": name, "files": len(files), "bytes": sum(path.stat().st_size for path, _ in files)})
    if not rows:
        raise TokstatError("\n".join(failures) or "name what to fetch. `tokstat list` shows the names.")
    columns = [label("name", "name"), Column("files", "files"), Column("MB", lambda row: f"{row['bytes'] / 1e6:.1f}")]
    advice = f"Copy {mirror} to the other machine, and set TOKSTAT_MIRROR to it there."
    summary = [advice if mirror else "They now work with TOKSTAT_OFFLINE=1. To carry them elsewhere, add -o FOLDER."]
    hub_ids = [name for name in (str(row["name"]) for row in rows) if mirror and "/" in name]
    summary += [f"There, give the folder {_folder(name)} inside it in place of {name}." for name in hub_ids]
    return Result(rows, sign(), [View("Fetched", columns, rows)], summary, failures=failures)
