"""Translation of parallel text, and other systems' translations of it, scored by sacrebleu."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from tokstat.characters import in_script
from tokstat.corpus import Batch, Corpus, CorpusSpec, Reading, open_corpus
from tokstat.corpus.formats import codec_name, identify
from tokstat.corpus.locate import locate
from tokstat.corpus.options import CorpusName
from tokstat.errors import TokstatError
from tokstat.languages import language_name, scripts_of, select
from tokstat.measure.metrics import Row
from tokstat.model.checkpoints import Checkpoint
from tokstat.model.inference import Model, generate_lines
from tokstat.model.seq2seq import encode_sources, translate
from tokstat.model.task_inputs import batch_per_language, choose
from tokstat.model.tasks import MODEL, Outcome, Score, Task, hash_json, hit_rate, score_columns
from tokstat.render.views import Column, View

_UNSPACED_SCRIPTS = {"Han", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"}
Line = tuple[str, str]
"""A source segment and its reference translation."""


@dataclass(frozen=True)
class Numbering:
    """Where the segment pairs of a parallel corpus are among the rows of its files, blank rows included."""

    rows: list[int]
    """Each pair's row, from 0. A row with a blank on either side is not a pair."""
    count: int
    """The number of rows, up to the last that holds any text."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[str] | None]) -> "Numbering":
        pairs = [index for index, texts in enumerate(rows) if texts and all(texts)]
        return cls(pairs, max(index + 1 for index, texts in enumerate(rows) if texts and any(texts)))

    def first(self, limit: int | None) -> "Numbering":
        """Return the numbering of the first `limit` rows."""
        if limit is None or limit >= self.count:
            return self
        return Numbering([row for row in self.rows if row < limit], limit)


def _rows(corpus: Corpus, language: str) -> Iterator[Sequence[str] | None]:
    """Yield each row's texts, and None for each line of a table that the reader skips, such as an empty row."""
    for reader in corpus.whole.readers:
        expected = None
        for columns in reader.rows():
            if all(column.language != language for column in columns):  # a named corpus gives one side at a time
                continue
            format = columns[0].file.format
            for line, *texts in zip(columns[0].lines, *(column.texts for column in columns), strict=True):
                if format in ("csv", "tsv", "xlsx", "jsonl") and expected is not None:
                    yield from [None] * (line - expected)
                expected = line + 1 + (sum(text.count("\n") for text in texts) if format in ("csv", "tsv") else 0)
                yield texts


def _number_rows(corpus: Corpus, language: str) -> tuple[Numbering, Numbering]:
    """Number the rows without a table's empty lines, and with them. Other systems may have done either."""
    rows = list(_rows(corpus, language))
    return Numbering.of([texts for texts in rows if texts is not None]), Numbering.of(rows)


@dataclass(frozen=True)
class TranslationSet:
    """One direction of a parallel corpus, split into the prompt's examples and the lines to test."""

    corpus: Corpus
    source: Batch
    target: Batch
    numberings: tuple[Numbering, Numbering]
    examples: Sequence[Line]
    tested: Sequence[int]
    """The indexes of the lines to test, in `source` and `target`."""

    @property
    def sources(self) -> list[str]:
        return [self.source.texts[index] for index in self.tested]

    @property
    def references(self) -> list[str]:
        return [self.target.texts[index] for index in self.tested]

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """sacrebleu's metrics, loaded with the references."""
        scripts = scripts_of(self.target.language)
        # BLEU's default tokenizer splits at spaces, and would treat a whole Thai sentence as one word.
        tokenize = "zh" if scripts == {"Han"} else "char" if scripts & _UNSPACED_SCRIPTS else "13a"
        references = [self.references]
        return {
            "chrf": CHRF(references=references),
            "chrf_plus_plus": CHRF(word_order=2, references=references),
            "bleu": BLEU(tokenize=tokenize, references=references),
        }


def split_examples(
    lines: Sequence[Line], tested: list[int], shots: int, seed: int, spare: Sequence[Line] = ()
) -> tuple[list[Line], list[int]]:
    """Draw the prompt's examples, and return them with those of `tested` that share no side with an example.

    The examples come from `spare` if it is given. Otherwise untested lines are used first, and then tested ones.
    """
    wanted, shuffled = set(tested), random.Random(seed).sample
    rest = [line for index, line in enumerate(lines) if index not in wanted]
    pools = [spare] if spare else [rest, [lines[index] for index in tested]]
    examples = list(dict.fromkeys(line for pool in pools for line in shuffled(pool, len(pool))))[:shots]
    shown = {side for example in examples for side in example}
    return examples, [index for index in tested if shown.isdisjoint(lines[index])]


def _read_sides(spec: CorpusSpec, direction: str, reading: Reading) -> tuple[Corpus, Batch, Batch]:
    """Read the whole source and target side, since examples come from lines that --limit and --sample leave out."""
    typed = [side.strip() for side in direction.split(":")]
    if len(typed) != 2 or not all(typed):
        raise TokstatError(f"--translate takes SOURCE:TARGET, such as eng:mri, not {direction!r}.")
    corpus = open_corpus(spec, typed, replace(reading, limit=None, sample=None))
    if not corpus.parallel:
        raise TokstatError(
            f"--translate needs parallel text, and {corpus.name} is not. For LANG=PATH files, add --parallel."
        )
    batches = batch_per_language(corpus)
    if reason := next(iter(corpus.not_translations.values()), None):
        raise TokstatError(f"--translate needs translations. {reason}")
    sides = [language for side in typed for language in select([side], list(batches), corpus.name)]
    if len(sides) != 2 or sides[0] == sides[1]:
        raise TokstatError(f"--translate {direction} means {', '.join(sides)}. Name one language on each side.")
    return corpus, batches[sides[0]], batches[sides[1]]


def read_translation_set(spec: CorpusSpec, direction: str, shots: int, reading: Reading) -> TranslationSet:
    """Read the direction SOURCE:TARGET of a corpus, and choose `shots` examples and the lines to test."""
    corpus, source, target = _read_sides(spec, direction, reading)
    spare = []
    # FLORES has a split for examples, so that all of devtest is scored, as in published figures.
    if shots and corpus.name == "FLORES-200 devtest":
        _, dev_source, dev_target = _read_sides("flores:dev", direction, reading)
        spare = list(zip(dev_source.texts, dev_target.texts, strict=True))
    # --limit counts the files' lines, as `head` does, so that it means the same lines for every system.
    numberings = _number_rows(corpus, source.language)
    if not (pairs := len(numberings[0].first(reading.limit).rows)):
        raise TokstatError(f"no line within --limit {reading.limit} of {corpus.name} has text on both sides. Raise it.")
    lines = list(zip(source.texts, target.texts, strict=True))
    examples, tested = split_examples(lines, choose(pairs, reading), shots, reading.seed, spare)
    if not tested or len(examples) < shots:
        raise TokstatError(
            f"{corpus.name} has {len(lines):,} lines, too few for {shots} examples and a line to test. "
            "Give more text or fewer --shots."
        )
    return TranslationSet(corpus, source, target, numberings, examples, tested)


def read_hypotheses(path: str | Path, data: TranslationSet, reading: Reading) -> list[str]:
    """Read another system's output, which has a line for each row of the corpus, and return the tested lines.

    An empty line is a failed translation. A file that could be aligned with the corpus in two ways is refused.
    """
    corpus = data.corpus.name
    files = map(identify, locate(CorpusName(path), codec_name(reading.encoding)))
    lines = [line.strip() for file in files for _, run in file.lines() for line in run]
    # Empty lines at the end may be failed translations, or may mean nothing.
    written = max((index + 1 for index, line in enumerate(lines) if line), default=0)
    plain, spaced = data.numberings
    limited = plain.first(reading.limit)
    fitting = [way for way in (plain, spaced, limited) if written <= way.count and way.rows[-1] < len(lines)]
    rule = "Give one line for each of the corpus's rows"
    if plain.count > len(plain.rows):
        rule += ", also for those with a blank side"
    if not fitting:
        raise TokstatError(
            f"{path} has {len(lines):,} lines, and {corpus} has {plain.count:,}. {rule}; for the first N lines "
            "only, add --limit N."
        )
    found = fitting[0]
    if (plain in fitting) == (spaced in fitting):  # the file's length does not show which numbering it follows
        moved = next((row for row, other in zip(limited.rows, spaced.rows, strict=False) if row != other), None)
        if moved is not None:
            raise TokstatError(
                f"{corpus} has an empty line, or a cell of several lines, after {moved:,} rows, and it is unclear "
                f"whether {path} has a line for that. Give a line for every row of the corpus, and none after them."
            )
    # A file that skips the blank rows and ends in empty lines has the right length too, but is misaligned.
    skipped = set(range(found.rows[-1])) - set(found.rows)
    if written == len(found.rows) and any(lines[row] for row in skipped):
        raise TokstatError(
            f"{path} ends in empty lines after line {written:,}, and as many lines of {corpus} have text on both "
            f"sides, so it is unclear whether it leaves out the others. {rule}, and leave those empty "
            f"(first: line {min(skipped) + 1:,})."
        )
    return [lines[found.rows[index]] for index in data.tested]


def _score_from_sums(metric: Any, sums: NDArray[np.float64]) -> float:
    return float(metric._compute_score_from_stats(sums.tolist()).score)


def score_translations(data: TranslationSet, translations: list[str]) -> Outcome:
    """Score a translation of each tested line by chrF, chrF++ and BLEU, and by whether it is in the target's script."""
    documents, records = (
        None if units is None else [units[index] for index in data.tested]
        for units in (data.source.documents, data.source.records)
    )
    scores = {}
    for name, metric in data.metrics.items():
        # sacrebleu has no public way to get and sum per-segment counts. Its own significance tests use these methods.
        counts = np.array(metric._extract_corpus_statistics(translations, None), np.float64)
        scores[name] = Score(counts, documents, records, partial(_score_from_sums, metric))
    scripts = scripts_of(data.target.language)
    scores["target_script_rate"] = hit_rate([in_script(line, scripts) for line in translations], documents, records)
    facts = {"source": data.source.language, "language": data.target.language, "items": len(translations)}
    return Outcome(facts, scores, translations)


def _prompt(data: TranslationSet, text: str) -> str:
    names = [language_name(side.language) for side in (data.source, data.target)]
    if names[0] == names[1]:  # two scripts of one language
        names = [data.source.language, data.target.language]
    # A line break inside a segment would look like its end.
    shown = [[" ".join(side.split()) for side in line] for line in [*data.examples, (text, "")]]
    return "\n\n".join(f"{names[0]}: {source}\n{names[1]}: {target}" for source, target in shown).rstrip()


def _encode_prompts(data: TranslationSet, checkpoint: Checkpoint) -> tuple[list[list[int]], list[int]]:
    """Return each prompt's ids, and the limit on its answer: twice the expected number of tokens, plus 16."""
    ids = checkpoint.tokenizer.ids
    lengths = ids(data.sources).counts
    growth = len(ids(data.references).flat) / max(1, lengths.sum())
    if checkpoint.kind == "seq2seq":
        prompts = encode_sources(checkpoint, data.source.language, data.target.language, data.sources)
    else:
        prompts = [[checkpoint.start, *row] for row in ids([_prompt(data, text) for text in data.sources]).tolist()]
    return prompts, [math.ceil(2 * growth * length) + 16 for length in lengths]


def _check_can_translate(data: TranslationSet, checkpoint: Checkpoint) -> None:
    checkpoint.require("--translate", "causal", "seq2seq")
    if checkpoint.kind == "seq2seq":
        sources, limits = _encode_prompts(data, checkpoint)
        if (needed := max(*map(len, sources), max(limits) + 2)) > checkpoint.context:
            raise TokstatError(
                f"{checkpoint.name} takes {checkpoint.context:,} tokens at most on each side, and the longest line or "
                f"its answer needs {needed:,}. Give shorter lines."
            )
        return
    if not checkpoint.tokenizer.keeps_spaces:
        raise TokstatError(
            f"{checkpoint.name}: its tokenizer drops newlines, which separate the examples in the prompt. "
            "Translate with it elsewhere, and score the output with --hypotheses."
        )
    prompts, limits = _encode_prompts(data, checkpoint)
    if (needed := max(map(len, prompts)) + max(limits)) > checkpoint.context:
        raise TokstatError(
            f"{checkpoint.name} reads {checkpoint.context:,} tokens at most, and the longest prompt and answer "
            f"need {needed:,}. Give {'fewer --shots' if data.examples else 'shorter lines'}."
        )


def translation_task(data: TranslationSet) -> Task:
    """Return the task of translating each tested line. A causal model sees examples first."""

    def run(model: Model) -> list[Outcome]:
        prompts, limits = _encode_prompts(data, model.checkpoint)
        if model.checkpoint.kind == "seq2seq":
            return [score_translations(data, translate(model, prompts, data.target.language, limits))]
        return [score_translations(data, generate_lines(model, prompts, limits))]

    def view(rows: list[Row]) -> View:
        others = [Column("chrF", "chrf", ".1f"), *score_columns("BLEU", "bleu", ".1f", rows)]
        columns = [
            MODEL,
            *score_columns("chrF++", "chrf_plus_plus", ".1f", rows),
            *others,
            Column("in script", "target_script_rate", ".1%"),
        ]
        names = " to ".join(language_name(side.language) for side in (data.source, data.target))
        return View(f"{names}, {len(data.tested):,} lines of {data.corpus.name}", columns, rows)

    signature = {
        "translate": f"{data.source.language}:{data.target.language}",
        "corpus": data.corpus.name,
        "corpus_hash": hash_json([data.examples, list(zip(data.sources, data.references, strict=True))]),
        "shots": len(data.examples),
        "resampling": data.corpus.resampling,
        **{name: str(metric.get_signature()) for name, metric in data.metrics.items()},
    }
    return Task("translate", signature, partial(_check_can_translate, data), run, view)
