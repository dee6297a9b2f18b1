"""`tokstat evaluate`: models side by side. Every input is checked before the first model runs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Unpack

from tokstat.corpus import Batch, Corpus, CorpusSpec, Reading, ReadingOptions, open_corpus
from tokstat.errors import TokstatError, require_extra
from tokstat.languages import select
from tokstat.measure.metrics import Row
from tokstat.measure.signature import sign
from tokstat.model.hypotheses import number_rows, read_hypotheses
from tokstat.model.scores import Outcome, choose
from tokstat.model.task_files import read_pairs, read_questions
from tokstat.render.views import View
from tokstat.result import Result

if TYPE_CHECKING:
    from tokstat.model.checkpoints import Checkpoint, Network
    from tokstat.model.translation import TranslationTask

CONTEXT = 2048
Paths = str | Path | Sequence[str | Path] | None


class Task(Protocol):
    @property
    def name(self) -> str: ...
    def signature(self) -> dict[str, Any]: ...
    def check(self, checkpoint: "Checkpoint") -> None: ...
    def run(self, checkpoint: "Checkpoint", network: "Network") -> list[Outcome]: ...
    def view(self, rows: list[Row]) -> View: ...


def names(paths: Paths) -> list[str]:
    return list(dict.fromkeys(map(str, [paths] if isinstance(paths, str | Path) else paths or ())))


def evaluate(
    models: Paths = None,
    corpus: CorpusSpec = None,
    languages: str | Sequence[str] | None = None,
    *,
    pairs: str | Path | None = None,
    choices: str | Path | None = None,
    translate: str | None = None,
    hypotheses: Paths = None,
    shots: int = 5,
    context: int = CONTEXT,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """A row for each model, task and language or subject. The arguments are the command's options."""
    require_extra("model", "tokstat evaluate", "torch", "transformers", "sacrebleu")
    models, hypotheses, options = names(models), names(hypotheses), Reading(**reading)
    if hypotheses and not translate:
        raise TokstatError("--hypotheses needs --translate SOURCE:TARGET, which says what they are scored against.")
    if not models and (not hypotheses or pairs or choices):
        raise TokstatError("no model to evaluate. Name one or more folders or Hub ids (owner/name).")
    if not (corpus or languages or pairs or choices or translate):
        raise TokstatError("no task. Give --corpus or --lang for bits per byte, --pairs, --choices or --translate.")
    if translate and languages:
        raise TokstatError("--translate names its own languages. Leave out --lang, or run it by itself.")
    if shots < 0 or context < 2:
        raise TokstatError("--shots must be 0 or more, and --context 2 or more.")
    all_pairs = read_pairs(pairs, options.encoding) if pairs else []
    questions = read_questions(choices, options.encoding) if choices else []

    from tokstat.model.checkpoints import best_device, open_checkpoint, running_models
    from tokstat.model.tasks import ChoicesTask, CorpusTask, PairsTask

    tasks: list[Task] = []
    inputs = [Path(path).expanduser() for path in (*models, *hypotheses, pairs, choices) if path]
    if (corpus or languages) and not translate:
        opened = open_corpus(corpus, languages, options)
        inputs += opened.paths
        tasks.append(CorpusTask(opened, list(_whole(opened).values()), context))
    if pairs:
        tasks.append(PairsTask(Path(pairs).name, [all_pairs[i] for i in choose(len(all_pairs), options)], context))
    if choices:
        tasks.append(ChoicesTask(Path(choices).name, [questions[i] for i in choose(len(questions), options)], context))
    others = {}
    if translate:
        translation, opened = _translation(translate, corpus, shots if models else 0, options)
        inputs += opened.paths
        for path in hypotheses:
            lines = read_hypotheses(path, translation.corpus, translation.numberings, options)
            others[path] = [translation.score([lines[index] for index in translation.tested])]
        tasks.append(translation)

    outcomes: dict[str, dict[str, list[Outcome]]] = {task.name: {} for task in tasks}
    with running_models():
        checkpoints = list(map(open_checkpoint, models))
        for checkpoint in checkpoints:
            for task in tasks:
                task.check(checkpoint)
        identities = {checkpoint.name: checkpoint.identity for checkpoint in checkpoints}
        for checkpoint in checkpoints:
            network = checkpoint.load(best_device())
            for task in tasks:
                outcomes[task.name][checkpoint.name] = task.run(checkpoint, network)
            del network  # before the next one is loaded
    outcomes.get("translate", {}).update(others)

    facts = {name: value for task in tasks for name, value in task.signature().items()}
    facts |= {"context": context, "device": best_device().type}
    signature = sign(models=identities, **facts, reading=options)
    return _result(tasks, outcomes, signature, options.seed).read_from(inputs)


def _whole(corpus: Corpus) -> dict[str, Batch]:
    """Each language as one batch. What a model can score in a day fits in memory."""
    parts: dict[str, list[Batch]] = {}
    for batch in corpus.batches():
        parts.setdefault(batch.language, []).append(batch)
    whole = {}
    for language, batches in parts.items():
        texts = [text for batch in batches for text in batch.texts]
        documents = [document for batch in batches for document in (() if batch.documents is None else batch.documents)]
        known = len(documents) == len(texts) and documents == sorted(documents)
        records = [record for batch in batches for record in batch.records or ()]
        whole[language] = Batch(language, texts, corpus.name, documents=documents if known else None, records=records)
    return whole


def _translation(direction: str, corpus: CorpusSpec, shots: int, reading: Reading) -> tuple["TranslationTask", Corpus]:
    from tokstat.model.translation import TranslationTask, split_examples

    typed = [side.strip() for side in direction.split(":")]
    if len(typed) != 2 or not all(typed):
        raise TokstatError(f"--translate takes SOURCE:TARGET, such as eng:mri, and not {direction!r}.")

    def read(spec: CorpusSpec) -> tuple[Corpus, Batch, Batch]:
        # All of it: examples come from the lines that --limit and --sample leave out.
        opened = open_corpus(spec, typed, replace(reading, limit=None, sample=None))
        if not opened.parallel:
            raise TokstatError(
                f"--translate needs parallel text, and {opened.name} is not. For LANG=PATH files, add --parallel."
            )
        whole = _whole(opened)
        if reason := next(iter(opened.not_translations.values()), None):
            raise TokstatError(f"--translate needs translations. {reason}")
        sides = [language for side in typed for language in select([side], list(whole), opened.name)]
        if len(sides) != 2 or sides[0] == sides[1]:
            raise TokstatError(f"--translate {direction} means {', '.join(sides)}. Name one language on each side.")
        return opened, whole[sides[0]], whole[sides[1]]

    opened, source, target = read(corpus)
    spare = []
    # FLORES has a split for examples, so that all of devtest is scored, as in published figures.
    if shots and opened.name == "FLORES-200 devtest":
        _, *sides = read("flores:dev")
        spare = list(zip(sides[0].texts, sides[1].texts, strict=True))
    # --limit counts the files' lines, as `head` does, so that it means the same lines for every system.
    numberings = number_rows(opened, source.language)
    if not (pairs := len(numberings[0].first(reading.limit).rows)):
        raise TokstatError(f"no line within --limit {reading.limit} of {opened.name} has text on both sides. Raise it.")
    lines = list(zip(source.texts, target.texts, strict=True))
    examples, tested = split_examples(lines, choose(pairs, reading), shots, reading.seed, spare)
    if not tested or len(examples) < shots:
        raise TokstatError(
            f"{opened.name} has {len(lines):,} lines, too few for {shots} examples and a line to test. "
            "Give more text or fewer --shots."
        )
    return TranslationTask(opened.name, source, target, numberings, opened.resampling, examples, tested), opened


def _result(
    tasks: Sequence[Task], outcomes: dict[str, dict[str, list[Outcome]]], signature: dict[str, Any], seed: int
) -> Result:
    rows, views = [], []
    for task in tasks:
        models = outcomes[task.name]
        found = [
            {"model": model, "task": task.name} | outcome.fields(group[0], seed)
            for group in zip(*models.values(), strict=True)
            for model, outcome in zip(models, group, strict=True)
        ]
        rows += found
        views.append(task.view(found))
    tested = any(value is not None for row in rows for name, value in row.items() if name.endswith("_p_value"))
    summary = [
        f"p: of the difference from {rows[0]['model']}, by a paired test. Below 0.05, chance is unlikely."
    ] * tested
    translations = {model: found[0].translations for model, found in outcomes.get("translate", {}).items()}
    return Result(rows, signature, views, summary, {"translations": translations} if translations else {})
