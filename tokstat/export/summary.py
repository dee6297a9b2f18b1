"""What `export` tells the user, and what it records for the model card."""

import shlex
from collections.abc import Mapping
from typing import Any

from tokstat.export.extension_folder import EXTENSION_FOLDER
from tokstat.export.layout import Layout, is_causal, is_masked
from tokstat.export.origin import Origin
from tokstat.export.row_map import Change
from tokstat.export.weights import NewWeights
from tokstat.extend.plan import Plan
from tokstat.languages import language_name
from tokstat.lists import abridged
from tokstat.measure.metrics import Row
from tokstat.render.views import View, label

NEEDS_TRAINING = (
    "This checkpoint needs training before use: until then it is worse than its base on the new tokens' text."
)
AFTER_TRIMMING = "On text that used a removed token, its outputs differ from the base's."


def _how_rows_start(weights: NewWeights) -> str:
    if weights.trained:
        return "copied from the tuned checkpoint"
    return {
        "mean": "mean of the base pieces' rows",
        "weighted": "mean of the base pieces' rows, weighted by position",
        "random": f"random, seed {weights.seed}",
    }[weights.init]


def describe_change(change: Change, languages: list[str], weights: NewWeights, tuned: Origin | None) -> str:
    """Return the card's sentences about this export. `tuned` is the record of the checkpoint that had the rows."""
    names = [language_name(code) for code in languages]
    purpose, new = f" for {abridged(names)}" if names else "", len(weights.pieces)
    if isinstance(change, Plan):
        text = f"Added {new:,} tokens{purpose}{', each in place of an old one' if change.replacing else ''}."
        if change.pattern:
            text += " The split pattern now keeps words whole."
    elif new:
        text = f"Replaced the tokenizer with one of {len(change.sources):,} tokens{purpose}, of which {new:,} are new."
    else:
        return (
            f"Trimmed the vocabulary from {change.base_size:,} to {len(change.sources):,} tokens{purpose}. "
            + AFTER_TRIMMING
        )
    if tuned:
        return " ".join([f"{text} Their embedding rows come from a tuned copy of {tuned.model}.", *tuned.changes[-1:]])
    if weights.init == "random":
        return f"{text} Their embedding rows start at random."
    return f"{text} Each one's embedding row starts as the {_how_rows_start(weights)}."


def facts_view(row: Row, weights: NewWeights) -> View:
    new_tokens = f"{row['new_tokens']:,}"
    if row["replaced_tokens"]:
        new_tokens += ", each replacing an old token"
    if (earlier := row["untrained_tokens"] - row["new_tokens"]) > 0:
        new_tokens += f", to be trained with the {earlier:,} from the earlier export"
    embedding = f"still has {weights.rows:,} rows"
    if added := row["added_parameters"]:
        embedding = f"{'grew' if added > 0 else 'shrank'} from {weights.base_rows:,} to {weights.rows:,} rows"
    facts = {
        "New tokens": new_tokens,
        "Tokens that keep their rows": f"{row['kept_tokens']:,}",
        **({"Removed tokens": f"{row['removed_tokens']:,}"} if row["removed_tokens"] else {}),
        "Embedding": f"{embedding}, of which {row['padding_rows']:,} are padding",
        "Output head": "tied to the embedding, or absent" if weights.layout.tied else "untied, so it changes too",
        "Added parameters" if added >= 0 else "Removed parameters": f"{abs(added):,}",
    }
    if row["new_tokens"]:
        facts |= {
            "New rows": _how_rows_start(weights),
            "Parameters in the new rows": f"{row['trainable_parameters']:,}",
        }
    lines = [{"fact": fact, "value": value} for fact, value in facts.items()]
    return View(f"{row['model']}, exported to {row['output']}", [label("What", "fact"), label("Value", "value")], lines)


def training_step(config: Mapping[str, Any], row: Row, change: Change, layout: Layout) -> str:
    """Say how to train the checkpoint. `tune` takes the causal and masked models that are built into transformers."""
    own, output = f"your own trainer and a PEFT config from its {EXTENSION_FOLDER}/ folder", row["output"]
    if "auto_map" in config:
        return f"Next: the model has code of its own, which tokstat never runs, so train it with {own}."
    if config.get("is_encoder_decoder"):
        return (
            "Next: train it on pairs of texts with transformers' Seq2SeqTrainer. To train less than all weights, use a "
            f"PEFT config from its {EXTENSION_FOLDER}/ folder."
        )
    if not is_causal(config) and not (is_masked(config) and layout.has_own_output):
        return f"Next: train it on its own task, with {own}."
    # Under a new tokenizer the kept tokens meet in new ways, which the new rows alone cannot make up for.
    lora = [] if isinstance(change, Plan) else ["--train", "lora"]
    command = shlex.join(["tokstat", "tune", output, "--corpus", "TEXT", *lora, "-o", f"{output}-tuned"])
    return f"Next: train it with `{command}`, or with {own}."
