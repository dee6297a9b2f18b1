"""Measure export's peak memory, against its limit of twice the largest tensor plus 300 MB.

TOKSTAT_TEST_DATA=... python benchmarks/export.py [smollm2] [gemma3] [mistral]

SmolLM2 is the real model. The others are real tokenizers with matrices of the real models' shapes, filled with zeros,
and one layer's largest tensor: more layers add time, and no memory.
"""

import json
import math
import shutil
import sys
import tempfile
from pathlib import Path

from timing import public_data, run_tokstat

import tokstat

CORPUS = public_data() / "text" / "ukr.txt"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
EMBEDDING, LAYER = "model.embed_tokens.weight", "model.layers.0.mlp.up_proj.weight"
CASES = {
    "smollm2": (SMOLLM2, 1000, None),
    # Gemma 3 270M has about the largest tokenizer for the smallest matrix.
    "gemma3": ("gemma3", 8000, {EMBEDDING: (262_144, 640), LAYER: (2048, 640)}),
    "mistral": (
        "mistral",
        70_000,
        {EMBEDDING: (32_000, 4096), "lm_head.weight": (32_000, 4096), LAYER: (14_336, 4096)},
    ),
}


def write_base_tokenizer(folder, base, extension):
    """Write the base in both formats. Its tokenizer.json is the extension's, without the new tokens."""
    shutil.copy(tokstat.load_tokenizer(base).source.path, folder / "tokenizer.model")
    new_ids = {token["id"] for token in json.loads((extension / "plan.json").read_bytes())["tokens"]}
    document = json.loads((extension / "tokenizer.json").read_bytes())
    model = document["model"]
    vocabulary = model["vocab"] = {piece: id for piece, id in model["vocab"].items() if id not in new_ids}
    model["merges"] = [pair for pair in model["merges"] if all(piece in vocabulary for piece in (*pair, "".join(pair)))]
    (folder / "tokenizer.json").write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")


def stand_in(folder, base, extension, shapes):
    """Write a model with the base's tokenizer and zero-filled tensors of these shapes."""
    folder.mkdir()
    write_base_tokenizer(folder, base, extension)
    (folder / "config.json").write_text(json.dumps({"vocab_size": shapes[EMBEDDING][0]}))
    header, end = {}, 0
    for name, shape in shapes.items():
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [end, end := end + 2 * math.prod(shape)]}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + end)
    return folder


def largest_tensor(path):
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    return max(end - start for start, end in (entry.get("data_offsets", (0, 0)) for entry in header.values()))


def measure(name, scratch):
    base, tokens, shapes = CASES[name]
    learning = ["--corpus", CORPUS, "--lang", "ukr", "--tokens", tokens, "--budget", max(2, tokens / 5000)]
    added = run_tokstat("extend", "--base", base, *learning, "-o", scratch / "plan").json()["added_tokens"]
    model = stand_in(scratch / "model", base, scratch / "plan", shapes) if shapes else base
    done = run_tokstat("export", scratch / "plan", "--model", model, "-o", scratch / "out")
    largest = largest_tensor(scratch / "out" / "model.safetensors") / 1e6
    limit = 2 * largest + 300
    print(f"{name} +{added:,}: largest tensor {largest:,.0f} MB, limit {limit:,.0f} MB; {done.cost}", flush=True)


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            measure(case, Path(folder))
