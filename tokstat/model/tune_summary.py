"""What `tune` tells the user, and what it records for the model card."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from tokstat.export.origin import Origin
from tokstat.extend.neighbours import ENGLISH
from tokstat.languages import UNKNOWN_LANGUAGE, language_name
from tokstat.lists import listed
from tokstat.measure.metrics import Row
from tokstat.model.checkpoints import Kind
from tokstat.model.settings import Job, Settings
from tokstat.model.tasks import score_columns
from tokstat.render.notes import LANGUAGE
from tokstat.render.views import UNKNOWN, Column, View, label, share
from tokstat.tokenizer.model_folder import CARD_FILE

NOTABLE_HARM = 0.05
"""A language whose bits per byte rose by more than this is named in the summary."""


def _measure(kind: Kind) -> str:
    return "masked bits per byte" if kind == "masked" else "bits per byte"


def progress_view(rows: Sequence[Row], corpus: str, kind: Kind) -> View:
    columns = [Column("step", "step", ","), *score_columns(_measure(kind), "bits_per_byte", ".3f", rows)]
    return View(f"Held-out text of {corpus}", columns, sorted(rows, key=lambda row: row["language"]), group=LANGUAGE)


def mixture_view(shares: Sequence[Row], sampling: str) -> View:
    columns = [LANGUAGE, share("share of tokens", "token_share"), Column("times used", "repeats", ".2f")]
    return View(f"One pass over the training text, with --sampling {sampling}", columns, shares)


def comparison_view(rows: Sequence[Row], kind: Kind) -> View:
    columns = [
        label("language", lambda row: _name(row) + (" †" if row["lossy"] else "")),
        Column(rows[0]["reference"], "reference_bits_per_byte", ".3f"),
        Column("tuned", "bits_per_byte", ".3f"),
        Column("change", lambda row: UNKNOWN if row["change"] is None else f"{row['change']:+.1%}"),
        Column("segments", "segments", ","),
    ]
    notes = ["Lower is better."]
    if kind == "masked":
        notes.append("This figure cannot compare two tokenizers, so it does not show what the export itself cost.")
    if any(row["lossy"] for row in rows):
        notes.append("† A tokenizer loses over 1% of the characters. They cost no bits, so its figure is too low.")
    title = (
        f"{_measure(kind).capitalize()}, {'beside the base' if rows[0]['reference'] == 'base' else 'before and after'}"
    )
    return View(title, columns, rows, notes, label("text", "corpus"))


def describe_run(job: Job, settings: Settings, tokens: int, teachers: Sequence[str]) -> str:
    """Return the card's sentence about this run."""
    what = {"rows": "the new tokens' rows", "lora": "LoRA adapters and any new rows", "all": "all weights"}
    text = f"Trained {'a new model from random weights' if job.from_config else what[settings.train]}"
    text += f" on {tokens:,} tokens of {job.corpus.name}"
    if teachers:
        text += f", taught by {listed(teachers)}"
    return text + (", while replaying English." if settings.replay else ".")


def _name(row: Row) -> str:
    return "unlabelled text" if row["language"] == UNKNOWN_LANGUAGE else language_name(row["language"])


def _changes(rows: Sequence[Row]) -> str:
    return listed([f"{_name(row)} ({row['change']:+.0%})" for row in rows])


def summary(details: Row, origin: Origin, output: Path, kind: Kind) -> list[str]:
    lines = [
        f"Trained {details['trained_parameters']:,} parameters on {details['trained_tokens']:,} tokens, and wrote "
        f"{output} with its model card, {CARD_FILE}."
    ]
    if details["chats"]:
        lines.append(f"{details['chats']:,} chats went through the model's chat template.")
    compared = details["beside_base"]
    worse = [row for row in compared if (row["change"] or 0) > NOTABLE_HARM]
    if behind := [row for row in worse if row["trained"]]:
        lines.append(f"It is still worse in what it was trained on: {_changes(behind)}. Train it for more --steps.")
    if harmed := [row for row in worse if not row["trained"]]:
        worst = max(harmed, key=lambda row: row["change"])["language"][:3]
        lines.append(
            f"It is worse in {_changes(harmed)}. To protect a language, mix its text in: label each corpus, and add "
            f"`--corpus {worst}=FILE --sampling alpha:0 --train lora`."
        )
    if kind == "causal" and compared:
        codes = [row["language"] for row in compared if row["trained"] and row["language"] != UNKNOWN_LANGUAGE]
        languages = ",".join(dict.fromkeys([*codes, ENGLISH]))
        command = shlex.join(["tokstat", "evaluate", details["base"] or "BASE", str(output), "--lang", languages])
        lines.append(f"These are small samples. For figures to publish, run `{command}`.")
    return [*lines, *([origin.gguf.summary(str(output))] if origin.gguf else [])]
