"""`tokstat extend`: fertility on NTREX by SentencePiece itself, and the whole command's time and memory.

    TOKSTAT_TEST_DATA=... python benchmarks/extend.py [RUN...]

Runs: mistral, gemma, mistral-phrases, gemma-phrases (Ukrainian, +70,000), scripts (other languages and formats) and
growth (memory on a corpus ten times the size). With none named, all.
"""

import json
import os
import random
import sys
import tempfile
from functools import partial
from pathlib import Path

import timing
from sentencepiece import SentencePieceProcessor

import tokstat
from tokstat.extend.apply import apply_plan
from tokstat.extend.plan import read_plan

DATA = Path(os.environ["TOKSTAT_TEST_DATA"])
os.environ["TOKSTAT_MIRROR"] = str(DATA / "mirror")
SCRIPTS = [
    ("mistral", "amh"),
    ("gpt2", "hin"),
    ("gpt4", "tha"),
    ("smollm2", "mri"),
    ("t5", "mri"),
    ("mbert", "hin"),
]


def extend(folder, base, corpus, *options):
    """The command's JSON, and what it cost."""
    command = [sys.executable, "-m", "tokstat", "extend", "--base", base, "--corpus", corpus, "-o", folder / "out"]
    done = timing.run([*command, "--force", "--format", "json", *options])
    cost = f"{done.seconds:.1f} s, {done.cpu_seconds:.1f} s of CPU, {done.peak_megabytes:,.0f} MB"
    return json.loads(done.output), cost


def ntrex(name):
    return next((DATA / "mirror" / "NTREX-128").glob(f"*{name}.txt")).read_text("utf-8").splitlines()


def ukrainian(name, options, folder):
    base, lines, english = tokstat.load_tokenizer(name), ntrex("ref.ukr"), ntrex("src.eng")
    _, cost = extend(folder, name, DATA / "text" / "ukr.txt", "--lang", "ukr", "--tokens", "70000", *options)
    plan, figures = read_plan(folder / "out"), []
    for size in (0, 8000, 32000, 70000):
        processor = (
            SentencePieceProcessor(model_file=str(apply_plan(plan.cut(size), base, folder))) if size else base.processor
        )
        fertility = sum(map(len, processor.encode(lines))) / sum(len(line.split()) for line in lines)
        figures.append(f"+{size:,}: {fertility:.4f}")
    changed = sum(
        old != new for old, new in zip(base.processor.encode(english), processor.encode(english), strict=True)
    )
    print(name, *options, *figures, f"{changed} of {len(english):,} English lines changed", cost, sep=" | ", flush=True)


def scripts(folder):
    for base, language in SCRIPTS:
        options = ["--lang", language, "--tokens", "8000", "--held-out", "ntrex"]
        printed, cost = extend(folder, base, DATA / "text" / f"{language}.txt", *options)
        figures = [printed["results"][0]["tokens_per_word"], printed["results"][-1]["tokens_per_word"]]
        figures = "{:.2f} to {:.2f}, floor {:.2f}".format(*figures, printed["held_out"]["floor"])
        english = f"{printed['english']['changed']} English lines changed"
        print(base, language, f"+{printed['added_tokens']:,}", figures, english, cost, sep=" | ", flush=True)


def growth(folder):
    """Each copy has its words shuffled within lines, so that no line repeats."""
    lines, shuffler = (DATA / "text" / "ukr.txt").read_text("utf-8").splitlines(), random.Random(0)
    with (folder / "large.txt").open("w", encoding="utf-8") as large:
        for copy in range(1, 11):
            large.writelines(" ".join(shuffler.sample(words, len(words))) + "\n" for words in map(str.split, lines))
            large.flush()
            for options in ([], ["--phrases"]) if copy in (1, 10) else ():
                printed, cost = extend(folder, "mistral", large.name, "--tokens", "8000", "--budget", "10", *options)
                print(f"{printed['learning']['corpus_bytes'] / 1e6:.0f} MB", *options, cost, sep=" | ", flush=True)


RUNS = {
    "mistral": partial(ukrainian, "mistral", []),
    "gemma": partial(ukrainian, "gemma", []),
    "mistral-phrases": partial(ukrainian, "mistral", ["--phrases"]),
    "gemma-phrases": partial(ukrainian, "gemma", ["--phrases"]),
    "scripts": scripts,
    "growth": growth,
}

if __name__ == "__main__":
    for run in sys.argv[1:] or RUNS:
        with tempfile.TemporaryDirectory() as scratch:
            RUNS[run](Path(scratch))
