"""Give SmolLM2-135M-Instruct new tokens or a new tokenizer, and measure its bits per byte and generation time.

    TOKSTAT_TEST_DATA=... OMP_NUM_THREADS=1 python benchmarks/tune.py FOLDER [STAGE...]

Each stage saves its result in FOLDER and is not run again. Runs have a fixed number of steps, so their figures do not
depend on how busy the machine is. `generation` and `hindi-generation` measure wall time, and need an idle machine.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

import torch
from timing import public_data, run_tokstat
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
INITS = ("mean", "weighted", "random")
WINDOWS = ("--batch-size", 4, "--length", 128, "--held-out-segments", 20)
NTREX_LINES, FLORES_LINES = 200, 60

DATA, FOLDER = public_data(), Path(sys.argv[1])
TEXT = ("--corpus", DATA / "text" / "ukr.txt", "--lang", "ukr")
UKRAINIAN, ENGLISH = (("--corpus", f"{code}={DATA / 'text' / code}.txt") for code in ("ukr", "eng"))
RUSSIAN = ("--corpus", f"rus={DATA}/mirror/NTREX-128/newstest2019-ref.rus.txt")
LORA = ("--train", "lora", "--learning-rate", 1e-3)
RUNS = {
    "tuned": (*TEXT, "--steps", 250),
    "unheld": (*TEXT, "--steps", 250, "--replay", 0),
    "distilled": (*TEXT, "--steps", 130, "--replay", 0, "--teacher", BASE),
    "russian": (*UKRAINIAN, *RUSSIAN, "--sampling", "alpha:0", "--steps", 150, *LORA),
}


def evaluate(*models, corpus="ntrex", languages="ukr,eng"):
    limit = NTREX_LINES if corpus == "ntrex" else FLORES_LINES
    return run_tokstat("evaluate", *models, "--corpus", corpus, "--lang", languages, "--limit", limit).json()["results"]


def on_flores(model):
    return evaluate(model, corpus="flores", languages="ukr,eng,bul,rus")


def exports():
    run_tokstat("extend", "--base", BASE, *TEXT, "--tokens", 1000, "-o", FOLDER / "extension", "--force")
    for init in INITS:
        run_tokstat("export", FOLDER / "extension", "--model", BASE, "--init", init, "-o", FOLDER / init, "--force")
    return {"ntrex": evaluate(BASE, *(FOLDER / init for init in INITS)), "flores": on_flores(BASE)}


def tune(name):
    done = run_tokstat("tune", FOLDER / "mean", *RUNS[name], *WINDOWS, "-o", FOLDER / name, "--force")
    found = {"cpu_minutes": done.cpu_seconds / 60, "flores": on_flores(FOLDER / name)}
    # NTREX's Ukrainian and English are translations of the Russian that this run trains on.
    return found if name == "russian" else found | {"ntrex": evaluate(FOLDER / name)}


def fresh():
    """The model takes a tokenizer of 8,000 tokens that was trained on the two languages."""
    text, tuned = (*UKRAINIAN, *ENGLISH), FOLDER / "fresh-tuned"
    run_tokstat("train", *text, "--vocab-size", 8000, "-o", FOLDER / "fresh", "--force")
    exported = [FOLDER / f"fresh-{init}" for init in ("mean", "random")]
    for init, folder in zip(("mean", "random"), exported, strict=True):
        row = run_tokstat("export", FOLDER / "fresh", "--model", BASE, "--init", init, "-o", folder, "--force")
    done = run_tokstat("tune", exported[0], *text, "--teacher", BASE, "--steps", 150, *WINDOWS, "-o", tuned, "--force")
    return {"export": row.json()["results"], "cpu_minutes": done.cpu_seconds / 60, "ntrex": evaluate(*exported, tuned)}


def fresh_lora():
    tuned, text = FOLDER / "fresh-lora", (*UKRAINIAN, *ENGLISH)
    done = run_tokstat("tune", FOLDER / "fresh-mean", *text, *LORA, "--steps", 180, *WINDOWS, "-o", tuned, "--force")
    return {"cpu_minutes": done.cpu_seconds / 60, "ntrex": evaluate(tuned)}


def hindi():
    """The same recipe with --whole-words, which changes the pre-tokenizer."""
    text = ("--corpus", DATA / "text" / "hin.txt", "--lang", "hin", "--force")
    extension, export, tuned = (FOLDER / f"hindi-{name}" for name in ("extension", "export", "tuned"))
    run_tokstat("extend", "--base", BASE, *text, "--tokens", 1000, "--whole-words", "-o", extension)
    run_tokstat("export", extension, "--model", BASE, "-o", export, "--force")
    run_tokstat("tune", export, *text, "--steps", 250, "--replay", 0, *WINDOWS, "-o", tuned)
    tokenizer, network = AutoTokenizer.from_pretrained(tuned), AutoModelForCausalLM.from_pretrained(tuned)
    written = network.generate(**tokenizer("भारत एक", return_tensors="pt"), max_new_tokens=30, do_sample=False)
    return {"ntrex": evaluate(BASE, export, tuned, languages="hin,eng"), "text": tokenizer.decode(written[0])}


@torch.no_grad()
def generation(language, tuned):
    """Time each model on the same five lines, a token at a time with its cache, as it would generate them."""
    lines = (DATA / f"mirror/NTREX-128/newstest2019-ref.{language}.txt").read_text("utf-8").splitlines()[:5]
    found = {}
    for name in (BASE, FOLDER / tuned):
        tokenizer = AutoTokenizer.from_pretrained(name)
        network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        rows = tokenizer(lines, add_special_tokens=False)["input_ids"]
        network(torch.tensor([[tokenizer.bos_token_id]]))
        start = time.perf_counter()
        for row in rows:
            cache = None
            for id in [tokenizer.bos_token_id, *row[:-1]]:
                output = network(torch.tensor([[id]]), past_key_values=cache, use_cache=True)
                cache, _ = output.past_key_values, output.logits.argmax()
        found[Path(name).name] = {"tokens": sum(map(len, rows)), "seconds": time.perf_counter() - start}
    return found


STAGES = {
    "exports": exports,
    **{name: partial(tune, name) for name in RUNS},
    "fresh": fresh,
    "fresh-lora": fresh_lora,
    "generation": partial(generation, "ukr", "tuned"),
    "hindi": hindi,
    "hindi-generation": partial(generation, "hin", "hindi-tuned"),
}


def report(name):
    path = FOLDER / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(STAGES[name](), indent=1))
    for key, value in json.loads(path.read_text()).items():
        if key not in ("ntrex", "flores"):
            print(f"{name}, {key}: {value}")
            continue
        for row in value:
            figures = "{bits_per_byte:.4f} ({bits_per_byte_low:.3f}–{bits_per_byte_high:.3f}), {tokens:,} tokens"
            print(f"{name}, {key}: {Path(row['model']).name:22} {row['language']} {figures.format_map(row)}")


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or STAGES:
        report(name)
