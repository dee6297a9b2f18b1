"""`tokstat export`: check the fit, then write the tokenizer, the weights, the configs and the record."""

import copy
import shlex
from pathlib import Path
from typing import Any, get_args

from tokstat.errors import TokstatError
from tokstat.export.adapters import architecture, is_causal, write_adapters
from tokstat.export.embeddings import Init, plan_growth
from tokstat.export.layout import check_architecture, find_layout
from tokstat.export.record import EXTENSION_FOLDER, RECORD_FILE, RECORD_VERSION, publish_plan
from tokstat.export.source import INDEX, copy_companions, open_model, open_weights
from tokstat.export.tokenizer import write_tokenizer
from tokstat.export.weights import grown_index, write_new_rows, write_weights
from tokstat.extend.plan import PLAN_FILE, Plan, read_plan
from tokstat.files import check_folder, new_folder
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
    """Give `model` (a folder or a Hub id) the tokens of `extension` (a folder that `extend` wrote), in `output`.

    `init` is `mean` for a tied model and `weighted` for an untied one, by default.
    """
    if init is not None and init not in get_args(Init):
        raise TokstatError(f"--init {init} is not one of {', '.join(get_args(Init))}.")
    if not 1 <= pad_to <= MAX_PAD_TO:
        raise TokstatError(f"--pad-to must be from 1 (no padding) to {MAX_PAD_TO:,}, not {pad_to}.")
    extension, output = Path(extension).expanduser(), Path(output).expanduser()
    check_folder(output, force, [extension, Path(model).expanduser()])
    plan = read_plan(extension)
    base = open_model(model)
    if not plan.replacing:
        base.check_can_grow()
    check_architecture(base.name, base.config)

    with new_folder(output, force, [extension, base.folder]) as folder:
        copy_companions(base, folder)
        tokens, last_token = write_tokenizer(plan, base, folder)
        untrained = _with_untrained_tokens(plan, base)
        shards, index = open_weights(base)
        tensors = [tensor for shard in shards for tensor in shard.tensors]
        layout = find_layout(base.name, base.config, tensors, plan.base.size)
        base_rows = layout.embedding.shape[0]
        if (last := max(last_token, *(max(token.pieces) for token in plan.tokens))) >= base_rows:
            raise TokstatError(
                f"{base.name}: its tokenizer uses id {last:,}, and {layout.embedding.name} has only {base_rows:,} rows."
                " If you added tokens to it, call resize_token_embeddings and save the model first. Otherwise the"
                " tokenizer in that folder is not the model's own."
            )
        rows = -(-max(base_rows, plan.size) // pad_to) * pad_to
        init = init or ("mean" if layout.tied else "weighted")
        added_parameters = (rows - base_rows) * layout.parameters_per_row

        written = write_weights(folder, shards, plan_growth(layout, plan, init, seed), rows, output)
        if index is not None:
            write_json(folder / INDEX, grown_index(index, written, added_parameters))
        write_json(folder / "config.json", _grown_config(without_local_paths(base.config), rows))
        if keys := remaining_paths(base.config):
            notice(
                f"config.json keeps a local path in {', '.join(keys)}, which the model may need. "
                "Check it before you publish."
            )

        facts = {"init": init, "tied": layout.tied, "base_rows": base_rows, "rows": rows}
        record = {
            "format": "tokstat export",
            "version": RECORD_VERSION,
            "model": base.repository or base.folder.resolve().name,
            "revision": base.revision,
            **facts,
            "seed": seed,
            "replacing": plan.replacing,
            "tensors": [tensor.name for tensor in layout.tensors],
            "modules": layout.modules,
        }
        extras, ids = folder / EXTENSION_FOLDER, [token.id for token in untrained.tokens]
        write_json(extras / RECORD_FILE, record)
        publish_plan(untrained, folder)
        write_new_rows(extras / "new_rows.safetensors", layout, written, ids)
        write_adapters(extras, layout, ids, base.config, list(written))

    row = {
        "model": base.name,
        "output": str(output),
        "new_tokens": len(plan.tokens),
        "replaced_tokens": len(plan.tokens) if plan.replacing else 0,
        "untrained_tokens": len(ids),
        **facts,
        "padding_rows": max(0, rows - tokens),
        "added_parameters": added_parameters,
        "trainable_parameters": len(ids) * layout.embedding.width * len(layout.modules),
        "needs_training": True,
    }
    return _describe(row, plan, base, seed, bool(layout.head or layout.biases)).read_from([extension, base.folder])


def _with_untrained_tokens(plan: Plan, base: ModelFolder) -> Plan:
    """An export's own new rows must train with this plan's. A checkpoint that has been trained has no record."""
    record = f"{EXTENSION_FOLDER}/{RECORD_FILE}"
    if not base.file(record) or not (earlier := base.file(f"{EXTENSION_FOLDER}/{PLAN_FILE}")):
        return plan
    try:
        return read_plan(earlier).followed_by(plan)
    except ValueError as error:
        raise TokstatError(
            f"{base.name} is an untrained export, and its tokens cannot train in one plan with these ({error}). Train"
            f" it first, or learn both in one `tokstat extend`. If it has been trained, delete its {record}."
        ) from error


def _grown_config(config: dict[str, Any], rows: int) -> dict[str, Any]:
    grown = copy.deepcopy(config)
    # Gemma 3's published configs leave the size to a default, and LLaVA's state it twice.
    text_config(grown)["vocab_size"] = rows
    if "vocab_size" in grown:
        grown["vocab_size"] = rows
    return grown


def _next_step(config: dict[str, Any], output: str, has_head: bool) -> str:
    """`tune` takes causal models that are part of transformers, and nothing else."""
    own = f"your own trainer and a PEFT config from {EXTENSION_FOLDER}/ in it"
    if "auto_map" in config:
        return f"Next: the model has code of its own, which tokstat never runs, so train it with {own}."
    if is_causal(config):
        command = shlex.join(["tokstat", "tune", output, "--corpus", "TEXT", "-o", f"{output}-tuned"])
        return f"Next: train it with `{command}`, or with {own}."
    if has_head and architecture(config).endswith(("ForMaskedLM", "ForPreTraining")):
        return f"Next: train it on masked text, as transformers' DataCollatorForLanguageModeling makes it, with {own}."
    return f"Next: train it on its own task, with {own}."


def _describe(row: Row, plan: Plan, base: ModelFolder, seed: int, has_head: bool) -> Result:
    how = {
        "mean": "mean of the base pieces",
        "weighted": "base pieces, weighted by position",
        "random": f"random, seed {seed}",
    }
    facts = {
        "New tokens": f"{row['new_tokens']:,}" + (", in place of as many old ones" if plan.replacing else ""),
        "Embedding rows": f"from {row['base_rows']:,} to {row['rows']:,}, of which {row['padding_rows']:,} are padding",
        "Output head": "tied, or none" if row["tied"] else "untied, with new rows of its own",
        "New rows": how[row["init"]],
        "Added parameters": f"{row['added_parameters']:,}",
        "Parameters in the new rows": f"{row['trainable_parameters']:,}",
    }
    if earlier := row["untrained_tokens"] - row["new_tokens"]:
        facts["New tokens"] += f", to train with the {earlier:,} of the earlier export"
    lines = [{"fact": fact, "value": value} for fact, value in facts.items()]
    return Result(
        [row],
        sign(model=base.name, revision=base.revision, base=plan.base.fingerprint, init=row["init"], seed=seed),
        [View(f"{base.name}, exported to {row['output']}", [label("What", "fact"), label("Value", "value")], lines)],
        [
            "This checkpoint needs training before use: until then it is worse than its base on the new tokens' text.",
            _next_step(base.config, row["output"], has_head),
        ],
    )
