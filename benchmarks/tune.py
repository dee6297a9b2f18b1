"""SmolLM2-135M-Instruct with 1,000 Ukrainian tokens: bits per byte before and after tuning, and generation time.

    TOKSTAT_TEST_DATA=... python benchmarks/tune.py FOLDER [STAGE...]

Each stage leaves its result in FOLDER and is not run again. Runs are fixed in steps, so that the figures do not depend
on how busy the machine is. `pace` and `generation` measure wall time, and need an idle machine.
"""

import json
import logging
import os
import sys
import time
from pathlib import Path

import torch

import tokstat
from tokstat.model.checkpoints import open_checkpoint
from tokstat.model.training import Objective

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
INITS = ("mean", "weighted", "random")
# A step with the teacher costs more, so it gets fewer: the two runs take about the same time.
RUNS = {"tuned": {"steps": 250}, "distilled": {"steps": 130, "teachers": BASE}}
SHAPE = {"batch_size": 4, "length": 128, "held_out": 20}
LINES = 200

DATA, FOLDER = Path(os.environ["TOKSTAT_TEST_DATA"]), Path(sys.argv[1])
TEXT = DATA / "text" / "ukr.txt"
os.environ["TOKSTAT_MIRROR"] = str(DATA / "mirror")


def exports():
    tokstat.extend_tokenizer(BASE, TEXT, output=FOLDER / "extension", tokens=1000, language="ukr", force=True)
    for init in INITS:
        tokstat.export_checkpoint(FOLDER / "extension", BASE, FOLDER / init, init=init, force=True)


def tune(name):
    return tokstat.tune(FOLDER / "mean", TEXT, FOLDER / name, languages="ukr", force=True, **SHAPE | RUNS[name]).rows


def evaluate(*models):
    return tokstat.evaluate(models, "ntrex", ["ukr", "eng"], limit=LINES).rows


def pace():
    """Wall seconds from one step to the next, after the first."""
    seconds = {}
    for name, run in RUNS.items():
        starts = []

        def clock(module, _, starts=starts):
            if isinstance(module, Objective):
                starts.append(time.perf_counter())

        with torch.nn.modules.module.register_module_forward_pre_hook(clock):
            options = SHAPE | run | {"steps": 8, "held_out": 1}
            tokstat.tune(FOLDER / "mean", TEXT, FOLDER / "paced", limit=500, force=True, **options)
        seconds[name] = (starts[-1] - starts[1]) / (len(starts) - 2)
    return seconds


@torch.no_grad()
def generation():
    """Each model steps through the same five lines a token at a time with its cache, as it would to write them."""
    lines = (DATA / "mirror/NTREX-128/newstest2019-ref.ukr.txt").read_text("utf-8").splitlines()[:5]
    found = {}
    for name in (BASE, FOLDER / "tuned"):
        checkpoint = open_checkpoint(name)
        network, rows = checkpoint.load(torch.device("cpu")), checkpoint.tokenizer.ids(lines).tolist()
        network(torch.tensor([[checkpoint.start]]))
        start = time.perf_counter()
        for row in rows:
            cache = None
            for id in [checkpoint.start, *row[:-1]]:
                output = network(torch.tensor([[id]]), past_key_values=cache, use_cache=True)
                cache, _ = output.past_key_values, output.logits.argmax()
        found[Path(name).name] = {"tokens": sum(map(len, rows)), "seconds": time.perf_counter() - start}
    return found


STAGES = {
    "exports": exports,
    "tuned": lambda: tune("tuned"),
    "distilled": lambda: tune("distilled"),
    "before": lambda: evaluate(BASE, *(FOLDER / init for init in INITS)),
    "after": lambda: evaluate(*(FOLDER / name for name in RUNS)),
    "pace": pace,
    "generation": generation,
}


def stage(name):
    path = FOLDER / f"{name}.json"
    if not path.exists():
        start = time.process_time()
        result = STAGES[name]()
        path.write_text(json.dumps({"result": result, "cpu_seconds": time.process_time() - start}, indent=1))
    return json.loads(path.read_text())


def report(done):
    rows = done["before"]["result"] + done["after"]["result"]
    bits = {(Path(row["model"]).name, row["language"][:3]): row for row in rows}
    base, fresh = (bits[name, "ukr"]["bits_per_byte"] for name in (Path(BASE).name, "mean"))
    for name in (Path(BASE).name, *INITS, *RUNS):
        ukr, eng = bits[name, "ukr"], bits[name, "eng"]["bits_per_byte"]
        print(
            f"{name:22} ukr {ukr['bits_per_byte']:.3f} ({ukr['bits_per_byte_low']:.3f}–{ukr['bits_per_byte_high']:.3f})"
            f"  gap closed {(fresh - ukr['bits_per_byte']) / (fresh - base):5.0%}  {ukr['tokens']:,} tokens"
            f"  eng {eng:.4f} ({eng / bits[Path(BASE).name, 'eng']['bits_per_byte'] - 1:+.2%})"
        )
    print(f"p of the difference between the two runs: {bits['distilled', 'ukr']['bits_per_byte_p_value']:.4f}")
    for name, run in RUNS.items():
        idle = run["steps"] * done["pace"]["result"][name] / 60
        print(
            f"{name}: {run['steps']} steps, {done[name]['cpu_seconds'] / 60:.1f} CPU minutes, {idle:.1f} minutes idle"
        )
    for name, found in done["generation"]["result"].items():
        print(f"{name} generates the text in {found['tokens']} tokens and {found['seconds']:.1f} s")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    FOLDER.mkdir(parents=True, exist_ok=True)
    done = {name: stage(name) for name in sys.argv[2:] or STAGES}
    if done.keys() == STAGES.keys():
        report(done)
