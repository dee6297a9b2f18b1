"""`tokstat export`: write a checkpoint of a model with the tokens that `extend` learned."""

import copy
import shlex
from pathlib import Path
from typing import Any, get_args

from tokstat.errors import TokstatError
from tokstat.export.base_model import copy_companions, open_model
from tokstat.export.extension_folder import EXTENSION_FOLDER, with_untrained_tokens, write_extension_folder
from tokstat.export.layout import architecture, check_architecture, is_causal
from tokstat.export.tokenizer import write_tokenizer
from tokstat.export.weights import GrownWeights, Init, grow_weights
from tokstat.extend.plan import read_plan
from tokstat.files import check_folder, expand_home, new_folder
from tokstat.measure.metrics import Row
from tokstat.measure.signature import sign
from tokstat.progress import notice
from tokstat.render.views import View, label
from tokstat.result import Result
from tokstat.tokenizer.configs import remaining_paths, text_config, without_local_paths, write_json
from tokstat.tokenizer.model_folder import ModelFolder

MAX_PAD_TO = 65_536


def export_checkpoint(
    extension: str | Path,
    model: str | Path,
    output: str | Path,
    *,
    init: Init | None = None,
    pad_to: int = 64,
    seed: int = 0,
    force: bool = False,
) -> Result:
    """Add new tokens to a model, and write it as a Hugging Face checkpoint. The checkpoint needs training before use.

    Args:
        extension: A folder that `extend_tokenizer` wrote, or its plan.json.
        model: A folder or a Hub id (`owner/name[@revision]`), with safetensors weights.
        output: The folder to write.
        init: How the new rows start: the `mean` of their base pieces' rows, a mean `weighted` by position, or
            `random`. The default is `mean` for a tied model and `weighted` for an untied one.
        pad_to: Round the number of rows up to a multiple of this. 1 adds no padding.
        seed: The seed for `init="random"`.
        force: Replace the files that tokstat wrote in `output` before.

    Returns:
        A result with one row, which counts the new tokens, the rows before and after, and the added parameters.
    """
    if init is not None and init not in get_args(Init):
        raise TokstatError(f"--init {init} is not one of {', '.join(get_args(Init))}.")
    if not 1 <= pad_to <= MAX_PAD_TO:
        raise TokstatError(f"--pad-to must be from 1 (no padding) to {MAX_PAD_TO:,}, not {pad_to}.")
    extension, output = expand_home(extension), expand_home(output)
    check_folder(output, force, [extension, expand_home(model)])
    plan = read_plan(extension)
    base = open_model(model)
    if not plan.replacing:
        base.check_can_grow()
    check_architecture(base.name, base.config)

    with new_folder(output, force, [extension, base.folder]) as folder:
        copy_companions(base, folder)
        tokens, last_token = write_tokenizer(plan, base, folder)
        untrained = with_untrained_tokens(plan, base)
        weights = grow_weights(base, plan, last_token, init, pad_to, seed)
        written = weights.write(folder, output)
        _write_config(base.config, weights.rows, folder)
        write_extension_folder(folder, base, untrained, weights, written)

    layout = weights.layout
    row = {
        "model": base.name,
        "output": str(output),
        "new_tokens": len(plan.tokens),
        "replaced_tokens": len(plan.tokens) if plan.replacing else 0,
        "untrained_tokens": len(untrained.tokens),
        "init": weights.init,
        "tied": layout.tied,
        "base_rows": weights.base_rows,
        "rows": weights.rows,
        "padding_rows": max(0, weights.rows - tokens),
        "added_parameters": weights.added_parameters,
        "trainable_parameters": len(untrained.tokens) * layout.embedding.width * len(layout.modules),
        "needs_training": True,
    }
    return _describe(row, base, weights).read_from([extension, base.folder])


def _write_config(config: dict[str, Any], rows: int, folder: Path) -> None:
    """Write config.json with the new vocabulary size, and without local paths."""
    grown = copy.deepcopy(without_local_paths(config))
    # Gemma 3's published configs leave the size to a default, and LLaVA's state it twice.
    text_config(grown)["vocab_size"] = rows
    if "vocab_size" in grown:
        grown["vocab_size"] = rows
    write_json(folder / "config.json", grown)
    if keys := remaining_paths(config):
        notice(
            f"config.json keeps a local path in {', '.join(keys)}, which the model may need. "
            "Check it before you publish."
        )


def _next_step(config: dict[str, Any], output: str, has_head: bool) -> str:
    """Say how to train the checkpoint. `tune` supports only the causal models that are built into transformers."""
    own = f"your own trainer and a PEFT config from its {EXTENSION_FOLDER}/ folder"
    if "auto_map" in config:
        return f"Next: the model has code of its own, which tokstat never runs, so train it with {own}."
    if is_causal(config):
        command = shlex.join(["tokstat", "tune", output, "--corpus", "TEXT", "-o", f"{output}-tuned"])
        return f"Next: train it with `{command}`, or with {own}."
    if has_head and architecture(config).endswith(("ForMaskedLM", "ForPreTraining")):
        return f"Next: train it on masked text (see transformers' DataCollatorForLanguageModeling), with {own}."
    return f"Next: train it on its own task, with {own}."


def _describe(row: Row, base: ModelFolder, weights: GrownWeights) -> Result:
    plan, layout = weights.plan, weights.layout
    new_tokens = f"{row['new_tokens']:,}"
    if plan.replacing:
        new_tokens += ", each replacing an old token"
    if earlier := row["untrained_tokens"] - row["new_tokens"]:
        new_tokens += f", to be trained with the {earlier:,} from the earlier export"
    if weights.rows > weights.base_rows:
        embedding = f"grew from {weights.base_rows:,} to {weights.rows:,} rows"
    else:
        embedding = f"still has {weights.rows:,} rows"
    initialisations = {
        "mean": "mean of the base pieces' rows",
        "weighted": "mean of the base pieces' rows, weighted by position",
        "random": f"random, seed {weights.seed}",
    }
    facts = {
        "New tokens": new_tokens,
        "Embedding": f"{embedding}, of which {row['padding_rows']:,} are padding",
        "Output head": "tied to the embedding, or absent" if layout.tied else "untied, so it has new rows too",
        "New rows": initialisations[weights.init],
        "Added parameters": f"{row['added_parameters']:,}",
        "Parameters in the new rows": f"{row['trainable_parameters']:,}",
    }
    lines = [{"fact": fact, "value": value} for fact, value in facts.items()]
    return Result(
        [row],
        sign(model=base.name, revision=base.revision, base=plan.base.fingerprint, init=weights.init, seed=weights.seed),
        [View(f"{base.name}, exported to {row['output']}", [label("What", "fact"), label("Value", "value")], lines)],
        [
            "This checkpoint needs training before use: until then it is worse than its base on the new tokens' text.",
            _next_step(base.config, row["output"], has_head=bool(layout.head or layout.biases)),
        ],
    )
