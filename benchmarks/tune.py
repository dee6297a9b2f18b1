"""Give SmolLM2-135M-Instruct 1,000 Ukrainian or Hindi tokens, and measure its bits per byte and generation time.

    TOKSTAT_TEST_DATA=... python benchmarks/tune.py FOLDER [STAGE...]

Each stage saves its result in FOLDER and is not run again. Runs have a fixed number of steps, so their figures do not
depend on how busy the machine is. `pace`, `generation` and `hindi-generation` measure wall time, and need an idle
machine.
"""

import json
import sys
import time
from pathlib import Path

import torch
from timing import public_data, run_tokstat
from transformers import AutoModelForCausalLM, AutoTokenizer

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
INITS = ("mean", "weighted", "random")
# A step with the teacher costs more, so that run has fewer: the two take about the same time.
STEPS = {"tuned": 250, "distilled": 130}
WINDOWS = ("--batch-size", 4, "--length", 128)
LINES = 200

DATA, FOLDER = public_data(), Path(sys.argv[1])
TEXT = ("--corpus", DATA / "text" / "ukr.txt", "--lang", "ukr")


def exports():
    run_tokstat("extend", "--base", BASE, *TEXT, "--tokens", 1000, "-o", FOLDER / "extension", "--force")
    for init in INITS:
        run_tokstat("export", FOLDER / "extension", "--model", BASE, "--init", init, "-o", FOLDER / init, "--force")


def run_tune(name, steps, *options):
    teacher = ["--teacher", BASE] if name == "distilled" else []
    return run_tokstat("tune", FOLDER / "mean", *TEXT, *teacher, "--steps", steps, *WINDOWS, *options, "--force")


def tune(name):
    done = run_tune(name, STEPS[name], "--held-out-segments", 20, "-o", FOLDER / name)
    return {"rows": done.json()["results"], "cpu_seconds": done.cpu_seconds}


def evaluate(*models, language="ukr"):
    done = run_tokstat("evaluate", *models, "--corpus", "ntrex", "--lang", f"{language},eng", "--limit", LINES)
    return done.json()["results"]


def hindi():
    """The same recipe with --whole-words, which changes the pre-tokenizer."""
    text = ("--corpus", DATA / "text" / "hin.txt", "--lang", "hin", "--force")
    extension, export, tuned = (FOLDER / f"hindi-{name}" for name in ("extension", "export", "tuned"))
    run_tokstat("extend", "--base", BASE, *text, "--tokens", 1000, "--whole-words", "-o", extension)
    run_tokstat("export", extension, "--model", BASE, "-o", export, "--force")
    run_tokstat("tune", export, *text, "--steps", STEPS["tuned"], *WINDOWS, "--held-out-segments", 20, "-o", tuned)
    tokenizer, network = AutoTokenizer.from_pretrained(tuned), AutoModelForCausalLM.from_pretrained(tuned)
    written = network.generate(**tokenizer("भारत एक", return_tensors="pt"), max_new_tokens=30, do_sample=False)
    return {"rows": evaluate(BASE, export, tuned, language="hin"), "text": tokenizer.decode(written[0])}


def pace():
    """Return each run's wall seconds per step: the difference between 12 steps and 2, which cancels the start-up."""
    seconds = {}
    for name in STEPS:
        options = ["--limit", 500, "--held-out-segments", 1, "-o", FOLDER / "paced"]
        seconds[name] = (run_tune(name, 12, *options).seconds - run_tune(name, 2, *options).seconds) / 10
    return seconds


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
    "tuned": lambda: tune("tuned"),
    "distilled": lambda: tune("distilled"),
    "before": lambda: evaluate(BASE, *(FOLDER / init for init in INITS)),
    "after": lambda: evaluate(*(FOLDER / name for name in STEPS)),
    "pace": pace,
    "generation": lambda: generation("ukr", "tuned"),
    "hindi": hindi,
    "hindi-generation": lambda: generation("hin", "hindi-tuned"),
}


def stage(name):
    path = FOLDER / f"{name}.json"
    if not path.exists():
        path.write_text(json.dumps(STAGES[name](), indent=1))
    return json.loads(path.read_text())


def report(done):
    rows = done["before"] + done["after"]
    bits = {(Path(row["model"]).name, row["language"][:3]): row for row in rows}
    base, fresh = (bits[name, "ukr"]["bits_per_byte"] for name in (Path(BASE).name, "mean"))
    for name in (Path(BASE).name, *INITS, *STEPS):
        ukr, eng = bits[name, "ukr"], bits[name, "eng"]["bits_per_byte"]
        print(
            f"{name:22} ukr {ukr['bits_per_byte']:.3f} ({ukr['bits_per_byte_low']:.3f}–{ukr['bits_per_byte_high']:.3f})"
            f"  gap closed {(fresh - ukr['bits_per_byte']) / (fresh - base):5.0%}  {ukr['tokens']:,} tokens"
            f"  eng {eng:.4f} ({eng / bits[Path(BASE).name, 'eng']['bits_per_byte'] - 1:+.2%})"
        )
    print(f"p of the difference between the two runs: {bits['distilled', 'ukr']['bits_per_byte_p_value']:.4f}")
    for name, steps in STEPS.items():
        cpu, idle = done[name]["cpu_seconds"] / 60, steps * done["pace"][name] / 60
        print(f"{name}: {steps} steps, {cpu:.1f} CPU minutes, {idle:.1f} minutes on an idle machine")
    for row in done["hindi"]["rows"]:
        interval = f"({row['bits_per_byte_low']:.3f}–{row['bits_per_byte_high']:.3f})"
        print(f"{Path(row['model']).name:22} {row['language'][:3]} {row['bits_per_byte']:.4f} {interval}")
    print(f"hindi-tuned writes: {done['hindi']['text']}")
    for name, found in (*done["generation"].items(), *done["hindi-generation"].items()):
        print(f"{name} generates the text in {found['tokens']} tokens and {found['seconds']:.1f} s")


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    done = {name: stage(name) for name in sys.argv[2:] or STAGES}
    if done.keys() == STAGES.keys():
        report(done)
