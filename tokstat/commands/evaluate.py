"""`tokstat evaluate`: score language models side by side. Every input is checked before the first model runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from tokstat.corpus import CorpusSpec, Reading, ReadingOptions, open_corpus
from tokstat.errors import TokstatError, require_extra
from tokstat.files import expand_home
from tokstat.measure.signature import sign
from tokstat.model.process import running_models
from tokstat.model.settings import DEFAULT_CONTEXT
from tokstat.model.task_inputs import choose, read_pairs, read_questions
from tokstat.result import Result

if TYPE_CHECKING:
    from tokstat.model.tasks import Outcome, Task

Paths = str | Path | Sequence[str | Path] | None
Outcomes = dict[str, dict[str, list["Outcome"]]]
"""By task, and then by model."""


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
    context: int = DEFAULT_CONTEXT,
    batch_size: int | None = None,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """Score language models on one or more tasks, and test each model against the first.

    Args:
        models: A model's folder or Hub id, or a list of them. It can be left out when `hypotheses` are given.
        corpus: The text to measure bits per byte on or, with `translate`, the parallel text to translate. It is
            anything that `open_corpus` reads, and FLORES by default.
        languages: The languages to measure bits per byte in, as a list or separated by commas.
        pairs: A file of minimal pairs, with the columns good and bad or in DaLAJ's layout.
        choices: A file of multiple-choice questions.
        translate: The direction to translate in, as SOURCE:TARGET, such as "eng:mri".
        hypotheses: One or more files of other systems' translations, with a line for each row of the corpus.
        shots: The number of examples in a translation prompt.
        context: The most tokens to score at once. Longer texts are scored in overlapping windows.
        batch_size: The number of texts to run at once. By default, as many as make 512 tokens on a CPU, or 4,096 on a
            GPU. It changes the scores only by rounding.
        **reading: How to read the corpus: `column`, `lang_column`, `encoding`, `parallel`, `normalize`, `limit`,
            `sample` and `seed` (see `ReadingOptions`). `limit`, `sample` and `seed` apply to every task, and `encoding`
            to every file.

    Returns:
        A result with a row for each model, task and language or subject. With `translate`,
        `details["translations"]` holds each model's output.
    """
    require_extra("model", "tokstat evaluate", "torch", "transformers", "sacrebleu")
    models, hypotheses, options = distinct_names(models), distinct_names(hypotheses), Reading(**reading)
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
    if batch_size is not None and batch_size < 1:
        raise TokstatError(f"--batch-size must be 1 or more, not {batch_size}.")
    all_pairs = read_pairs(pairs, options.encoding) if pairs else []
    all_questions = read_questions(choices, options.encoding) if choices else []
    inputs = [expand_home(path) for path in (*models, *hypotheses, pairs, choices) if path]

    with running_models():
        from tokstat.model.devices import best_device
        from tokstat.model.tasks import choices_task, corpus_task, pairs_task

        tasks, other_systems = [], {}
        if (corpus or languages) and not translate:
            opened = open_corpus(corpus, languages, options)
            inputs += opened.paths
            tasks.append(corpus_task(opened, context))
        if pairs:
            chosen_pairs = [all_pairs[index] for index in choose(len(all_pairs), options)]
            tasks.append(pairs_task(Path(pairs).name, chosen_pairs, context))
        if choices:
            questions = [all_questions[index] for index in choose(len(all_questions), options)]
            tasks.append(choices_task(Path(choices).name, questions, context))
        if translate:
            from tokstat.model import translation

            data = translation.read_translation_set(corpus, translate, shots if models else 0, options)
            inputs += data.corpus.paths
            for path in hypotheses:
                lines = translation.read_hypotheses(path, data, options)
                other_systems[path] = [translation.score_translations(data, lines)]
            tasks.append(translation.translation_task(data))
        identities, outcomes = _run_models(models, tasks, batch_size)
        device = best_device().type

    if other_systems:
        outcomes["translate"] |= other_systems
    facts = {name: value for task in tasks for name, value in task.signature.items()}
    signature = sign(models=identities, **facts, context=context, device=device, reading=options)
    return _result(tasks, outcomes, signature, options.seed).read_from(inputs)


def distinct_names(paths: Paths) -> list[str]:
    """Return one name or several as a list, without repeats."""
    return list(dict.fromkeys(map(str, [paths] if isinstance(paths, str | Path) else paths or ())))


def _run_models(
    models: Sequence[str], tasks: Sequence["Task"], batch_size: int | None
) -> tuple[dict[str, Any], Outcomes]:
    """Check every model against every task, and then run one model at a time. Return their hashes and outcomes."""
    from tokstat.model.checkpoints import open_checkpoint
    from tokstat.model.devices import best_device
    from tokstat.model.inference import Model

    checkpoints = list(map(open_checkpoint, models))
    for checkpoint in checkpoints:
        for task in tasks:
            task.check(checkpoint)
    identities = {checkpoint.name: checkpoint.identity for checkpoint in checkpoints}
    outcomes: Outcomes = {task.name: {} for task in tasks}
    for checkpoint in checkpoints:
        model = Model(checkpoint, checkpoint.load(best_device()), batch_size)
        for task in tasks:
            outcomes[task.name][checkpoint.name] = task.run(model)
        del model  # before the next one is loaded
    return identities, outcomes


def _result(tasks: Sequence["Task"], outcomes: Outcomes, signature: dict[str, Any], seed: int) -> Result:
    rows, views = [], []
    for task in tasks:
        models = outcomes[task.name]
        task_rows = [
            {"model": model, "task": task.name} | outcome.row(group[0], seed)
            for group in zip(*models.values(), strict=True)
            for model, outcome in zip(models, group, strict=True)
        ]
        rows += task_rows
        views.append(task.view(task_rows))
    summary = []
    if any(value is not None for row in rows for name, value in row.items() if name.endswith("_p_value")):
        summary.append(f"p: from a paired test against {rows[0]['model']}. Below 0.05, chance is an unlikely cause.")
    details = {}
    if "translate" in outcomes:
        details["translations"] = {model: found.translations for model, (found,) in outcomes["translate"].items()}
    return Result(rows, signature, views, summary, details)
