"""Export's peak memory, against its limit of twice the largest tensor plus 300 MB.

TOKSTAT_TEST_DATA=... python benchmarks/export.py [smollm2] [gemma3] [mistral]

SmolLM2 is the real model. The others are real tokenizers with matrices of the real models' shapes, filled with zeros,
and one layer's largest tensor: more layers add time, and no memory.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CORPUS = Path(os.environ["TOKSTAT_TEST_DATA"]) / "text" / "ukr.txt"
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
# In a process of its own, since a child's peak memory starts from its parent's.
WRITE_TOKENIZERS = """
import sys, pathlib, tokstat
from tokstat.extend.apply import as_json, write_tokenizer
base, folder = tokstat.load_tokenizer(sys.argv[1]), pathlib.Path(sys.argv[2])
write_tokenizer(base, folder), write_tokenizer(as_json(base), folder)
"""


def run(*arguments):
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    return usage


def stand_in(folder, base, shapes):
    folder.mkdir()
    run("-c", WRITE_TOKENIZERS, base, folder)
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
    model = stand_in(scratch / "model", base, shapes) if shapes else base
    learning = ["--corpus", CORPUS, "--lang", "ukr", "--tokens", tokens, "--budget", max(2, tokens / 5000)]
    run("-m", "tokstat", "extend", "--base", base, *learning, "-o", scratch / "plan")
    start = time.perf_counter()
    usage = run("-m", "tokstat", "export", scratch / "plan", "--model", model, "-o", scratch / "out")
    seconds, largest = time.perf_counter() - start, largest_tensor(scratch / "out" / "model.safetensors") / 1e6
    cpu = usage.ru_utime + usage.ru_stime
    added = len(json.loads((scratch / "plan" / "plan.json").read_bytes())["tokens"])
    print(
        f"{name} +{added:,}: largest tensor {largest:,.0f} MB, limit {2 * largest + 300:,.0f} MB,"
        f" peak {usage.ru_maxrss * 1024 / 1e6:,.0f} MB; {seconds:.0f} s, {cpu:.0f} s of CPU",
        flush=True,
    )


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            measure(case, Path(folder))
