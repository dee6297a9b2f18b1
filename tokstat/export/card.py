"""A checkpoint's model card: its base, what was changed, the measured figures, and how to run it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tokstat.escapes import encodable, markdown
from tokstat.export.layout import architecture, is_causal, is_masked, is_seq2seq
from tokstat.export.origin import Origin
from tokstat.export.token_counts import token_view
from tokstat.render.formats import markdown_table
from tokstat.render.views import View
from tokstat.tokenizer.configs import read_json
from tokstat.tokenizer.model_folder import CARD_FILE

_NEEDS_TRAINING = (
    "**This checkpoint needs training before use.** The rows of its new tokens are only initialised, so it is worse "
    "than its base on text that uses them."
)


def _metadata(origin: Origin, task: str | None) -> str:
    entries = {
        "base_model": origin.model if origin.revision else None,  # the Hub refuses a name that is not one of its ids
        **origin.license,
        "language": origin.languages,
        "library_name": "sentence-transformers" if task == "sentence-similarity" else "transformers",
        "pipeline_tag": task,
        "tags": ["tokstat"],
    }
    # JSON is YAML, and no value can break out of its quotes.
    return "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in entries.items() if value), "---"])


def _introduction(origin: Origin) -> list[str]:
    base = markdown(origin.model)
    base = (
        f"[{base}](https://huggingface.co/{base}), at commit {markdown(origin.revision)}" if origin.revision else base
    )
    if name := origin.license.get("license_name") or origin.license.get("license"):
        terms = f"The base's licence is {markdown(name)}."
    else:
        terms = "The base's card states no licence. Find out its terms before you publish or use this model."
    steps = "\n".join(f"{number}. {markdown(change)}" for number, change in enumerate(origin.changes, 1))
    return [f"Made with tokstat from {base}. {terms}", "## What was changed", steps]


def _code(language: str, *lines: str) -> str:
    return "\n".join([f"```{language}", *lines, "```"])


def _transformers_example(config: Mapping[str, Any], task: str | None) -> str:
    if task == "text-generation":
        use = 'generate = pipeline("text-generation", model="MODEL")', 'print(generate("Hello", max_new_tokens=40))'
        return _code("python", "from transformers import pipeline", "", *use)
    kind = name if (name := architecture(config)).isidentifier() and "auto_map" not in config else "AutoModel"
    writes = kind != "AutoModel" and is_seq2seq(config)
    return _code(
        "python",
        f"from transformers import AutoTokenizer, {kind}",
        "",
        'tokenizer = AutoTokenizer.from_pretrained("MODEL")',
        f'model = {kind}.from_pretrained("MODEL")',
        'inputs = tokenizer("Hello", return_tensors="pt")',
        f"print({'tokenizer.decode(model.generate(**inputs, max_new_tokens=40))' if writes else 'model(**inputs)'})",
    )


def _running(origin: Origin, config: Mapping[str, Any], task: str | None) -> list[str]:
    parts = ["## How to run it", "`MODEL` stands for this folder.", "### transformers"]
    parts.append(_transformers_example(config, task))
    if task == "sentence-similarity":
        parts.append('For sentence embeddings, load it with sentence-transformers: `SentenceTransformer("MODEL")`.')
    parts.append("### vLLM")
    parts += ["vLLM reads the same files. If it serves the base:", _code("sh", "vllm serve MODEL"), "### llama.cpp"]
    if not origin.gguf:
        return [*parts, "Convert it as you would the checkpoint that it was tuned from. It has the same tokenizer."]
    parts.append(markdown(origin.gguf.explanation))
    if command := origin.gguf.command("MODEL"):
        run = ['llama-completion -m model.gguf -p "Hello" -n 40 -no-cnv'] if task == "text-generation" else []
        parts.append(_code("sh", command, *run))
    return parts


def write_card(
    checkpoint: Path,
    name: str,
    origin: Origin,
    signature: Mapping[str, Any],
    views: Sequence[View] = (),
    needs_training: bool = False,
    has_head: bool = True,
) -> None:
    """Write the card and the record that it is made from. `signature` and `views` must hold no local path."""
    config = read_json(checkpoint / "config.json")
    if is_masked(config) and not has_head:  # the class that the config names would draw a head at random
        del config["architectures"]
    task = "text-generation" if is_causal(config) else "fill-mask" if is_masked(config) else None
    task = "sentence-similarity" if (checkpoint / "modules.json").exists() else task
    parts = [_metadata(origin, task), f"# {markdown(name)}", *([_NEEDS_TRAINING] if needs_training else [])]
    parts += _introduction(origin)
    if tables := [*([token_view(origin.token_counts)] if origin.token_counts else []), *views]:
        parts += ["## Measured", *map(markdown_table, tables)]
    parts += _running(origin, config, task)
    parts += ["## Signature", _code("json", json.dumps(encodable(signature), indent=2))]
    (checkpoint / CARD_FILE).write_bytes(("\n\n".join(parts) + "\n").encode())
    origin.write(checkpoint)
