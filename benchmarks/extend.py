"""Measure `tokstat extend`: fertility on NTREX as SentencePiece counts it, and the command's time and memory.

    TOKSTAT_TEST_DATA=... python benchmarks/extend.py [RUN...]

Runs: mistral, gemma, mistral-phrases, gemma-phrases (Ukrainian, +70,000), scripts (other languages and formats) and
growth (memory on a corpus ten times the size). By default, all are run.
"""

import random
import sys
import tempfile
from functools import partial
from pathlib import Path

from sentencepiece import SentencePieceProcessor
from timing import public_data, run_tokstat

import tokstat

DATA = public_data()
SCRIPTS = [
    ("mistral", "amh"),
    ("gpt2", "hin"),
    ("gpt4", "tha"),
    ("smollm2", "mri"),
    ("t5", "mri"),
    ("mbert", "hin"),
]


def extend(folder, base, corpus, *options):
    """Extend `base` into folder/out. Return the command's JSON and what it cost."""
    done = run_tokstat("extend", "--base", base, "--corpus", corpus, "-o", folder / "out", "--force", *options)
    return done.json(), done.cost


def ntrex(name):
    return next((DATA / "mirror" / "NTREX-128").glob(f"*{name}.txt")).read_text("utf-8").splitlines()


def ukrainian(name, options, folder):
    lines, english = ntrex("ref.ukr"), ntrex("src.eng")
    _, cost = extend(folder, name, DATA / "text" / "ukr.txt", "--lang", "ukr", "--tokens", "70000", *options)
    files = {0: tokstat.load_tokenizer(name).source.path}
    for size in (8000, 32000):
        run_tokstat("extend", "--plan", folder / "out", "--tokens", size, "-o", folder / str(size))
        files[size] = folder / str(size) / "tokenizer.model"
    files[70000] = folder / "out" / "tokenizer.model"
    processors = {size: SentencePieceProcessor(model_file=str(path)) for size, path in files.items()}
    words = sum(len(line.split()) for line in lines)
    figures = [f"+{size:,}: {sum(map(len, one.encode(lines))) / words:.4f}" for size, one in processors.items()]
    before, after = processors[0].encode(english), processors[70000].encode(english)
    changed = sum(old != new for old, new in zip(before, after, strict=True))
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
    """Compare one copy of the text with ten. The words of each line are shuffled, so that no line repeats."""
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
