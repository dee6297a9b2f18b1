"""A name or a path -> batches of segments."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from tokstat import store
from tokstat.corpus.batch import Batch
from tokstat.corpus.options import Reading, ReadingOptions
from tokstat.errors import TokstatError
from tokstat.languages import as_language, parse_language, select

__all__ = ["Batch", "Corpus", "CorpusSpec", "Reading", "ReadingOptions", "open_corpus", "read_records", "split_held_out"]
CorpusSpec = str | Path | Sequence[str | Path] | Mapping[str, Sequence[str] | str | Path] | None


@dataclass(frozen=True)
class Corpus:
    name: str
    credit: str
    parallel: bool
    languages: list[str]
    baseline: str | None
    size: int | None
    paths: list[Path]
    reading: Reading
    inputs: list[tuple[str, Path | list[str]]]

    def batches(self) -> Iterator[Batch]:
        for language, source in self.inputs:
            if not isinstance(source, Path):
                texts = source
            elif source.suffix == ".jsonl":
                texts = [record[self.reading.column or "text"] for _, record in read_records(source)]
            else:
                texts = list(map(str.rstrip, source.read_text("utf-8-sig").split("\n")))
            texts = list(filter(str.strip, texts))[: self.reading.limit]
            if not texts:
                raise TokstatError(f"{source} holds no text.")
            for start in range(0, len(texts), 2000):
                yield Batch(language, texts[start : start + 2000])


def open_corpus(
    corpus: CorpusSpec = None,
    languages: Sequence[str] | None = None,
    reading: Reading = Reading(),  # noqa: B008
    baseline: str | None = None,
) -> Corpus:
    typed = [name for item in languages or () for name in item.split(",")]
    mirror = store.mirror()
    corpus = corpus or ("flores" if mirror else "sample")
    items: Any = [corpus] if isinstance(corpus, str | Path) else corpus
    inputs: list[tuple[str, Any]]
    name, parallel = "text", reading.parallel
    label = parse_language(typed[0]) if len(typed) == 1 and typed != ["all"] else "und"
    if isinstance(items, Mapping):
        inputs = [(parse_language(k), Path(v) if isinstance(v, str | Path) else list(v)) for k, v in items.items()]
    elif (name := str(items[0])) in ("sample", "flores", "flores:dev", "ntrex"):
        if name == "sample" or not mirror:
            files = {p.stem: p for p in sorted((store.corpora_folder() / "sample").glob("*.txt"))}
            name = "the model-written sample"
        elif name == "ntrex":
            import tomllib

            catalog = tomllib.loads((store.corpora_folder() / "catalog.toml").read_text("utf-8"))
            files = {code: mirror / "NTREX-128" / file for code, (file, _) in catalog["ntrex"]["files"].items()}
        else:
            files = {p.stem: p for p in sorted((mirror / "flores200_dataset" / (name[7:] or "devtest")).iterdir())}
        chosen = select(typed or ["all"], list(files), name)
        base = select([baseline], list(files), name)[0] if baseline else None
        inputs = [(code, files[code]) for code in dict.fromkeys([*chosen, *filter(None, [base])])]
        return Corpus(name, "", True, chosen, base, None, [], reading, inputs)
    elif Path(name[:200]).exists() or as_language(name.partition("=")[0]):
        pairs = [str(item).rpartition("=") for item in items]
        inputs = [(parse_language(code) if code else label, Path(path)) for code, _, path in pairs]
    else:
        name, inputs = "text", [(label, list(items))]
    codes = list(dict.fromkeys(code for code, _ in inputs))
    base = parse_language(baseline) if baseline and parse_language(baseline) in codes else None
    paths = [path for _, path in inputs if isinstance(path, Path)]
    size = sum(path.stat().st_size for path in paths) or None
    return Corpus(name, "", parallel, codes, base, size, paths, reading, inputs)


def read_records(path: str | Path, encoding: str | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    with Path(path).open(encoding=encoding or "utf-8-sig") as file:
        yield from ((number, json.loads(line)) for number, line in enumerate(file, 1) if line.strip())


def split_held_out(batch: Batch, share: float, seed: int) -> tuple[list[str], list[str]]:
    held = [xxhash.xxh3_64_intdigest(data, seed) < share * 2**64 for data in batch.encoded]
    return [t for t, h in zip(batch.texts, held, strict=True) if not h], [
        t for t, h in zip(batch.texts, held, strict=True) if h
    ]
