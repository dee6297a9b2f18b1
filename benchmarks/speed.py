"""Measure the figures of docs/speed.md. Each is for a whole process, with every cache warm.

TOKSTAT_TEST_DATA=... python benchmarks/speed.py [start-up] [throughput] [growth] [new-words] [cluster]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import TOKSTAT, best_of, public_data

from tokstat import load_tokenizer
from tokstat.corpus import open_corpus

DATA = public_data()
THREE = "gemma,mistral,gpt4"
MAIN = ("ukr", "swe", "eng")


def text(language):
    return DATA / "text" / f"{language}.txt"


def compare(tokenizers, files, *options):
    corpora = [f"--corpus={language}={path}" for language, path in files.items()]
    return [*TOKSTAT, "compare", "--tokenizers", tokenizers, *corpora, "--format", "json", *options]


def start_up():
    for arguments in (["--help"], ["compare", "-l", "ukr", "-t", THREE], ["compare", "-l", "all", "-t", THREE]):
        print(f"tokstat {' '.join(arguments)}: {best_of(3, [*TOKSTAT, *arguments]).seconds:.2f} s")


def encoder_alone(tokenizers, files):
    """Return the CPU seconds spent in the encoder that tokstat would use at this size, not counting its loading."""
    from tokstat.measure.fast import fast_ids  # not public, so imported only by the section that needs it

    batches = list(open_corpus(files).batches())
    seconds = 0
    for tokenizer in tokenizers:
        fast = sum(path.stat().st_size for path in files.values()) > 12 << 20 and fast_ids(tokenizer, batches[0], 0)
        start = time.process_time()
        for batch in batches:
            fast_ids(tokenizer, batch, 0) if fast else tokenizer.ids(batch.texts)
        seconds += time.process_time() - start
    return seconds


def throughput():
    print("| Text | MB | Tokenizers | Count-only script, s | tokstat, s | Times faster | Encoder, core-s | Peak MB |")
    cases = [(MAIN, THREE), (["tha"], THREE), (["zho"], THREE), (["ukr"], "mbert"), (["ukr"], "xlm-r")]
    for languages, names in cases:
        files = {language: text(language) for language in languages}
        tokenizers = list(map(load_tokenizer, names.split(",")))
        specs = [f"{one.format}={one.source.path}={getattr(one, 'pattern', '')}" for one in tokenizers]
        runs = 3 if languages is MAIN else 1
        encoding = encoder_alone(tokenizers, files)
        script = best_of(
            runs, [sys.executable, Path(__file__).with_name("count_only.py"), *specs, "--", *files.values()]
        )
        ours = best_of(runs, compare(names, files))
        rows = ours.json()["results"]
        counted = [sum(row["tokens"] for row in rows if row["tokenizer"] == name) for name in names.split(",")]
        if counted != list(map(int, script.output.split())):
            sys.exit(f"the counts differ: {counted} and {script.output.split()}")
        megabytes = sum(path.stat().st_size for path in files.values()) / 1e6
        print(
            f"| {', '.join(languages)} | {megabytes:.1f} | {names} | {script.seconds:.1f} | {ours.seconds:.1f} | "
            f"{script.seconds / ours.seconds:.1f} | {encoding:.1f} | {ours.peak_megabytes:.0f} |",
            flush=True,
        )


def growth():
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            files = {language: Path(folder, f"{language}-{times}.txt") for language in MAIN}
            for language, path in files.items():
                with path.open("wb") as file:
                    file.writelines(text(language).read_bytes() for _ in range(times))
            run = best_of(1, compare(THREE, files))
            print(f"{times} x the text: {run.seconds:.1f} s, {run.peak_megabytes:.0f} MB", flush=True)


def new_words():
    """Measure memory when every word is nine random letters, which is the worst case for a cache of words."""
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for megabytes in (30, 300):
            with (path := Path(folder, "words.txt")).open("wb") as file:
                for _ in range(megabytes):
                    letters = random.integers(ord("a"), ord("z") + 1, (1000, 100, 10), np.uint8)
                    letters[:, :, -1], letters[:, -1, -1] = ord(" "), ord("\n")
                    file.write(letters.tobytes())
            for name in ("gpt4o", "mistral"):
                run = best_of(1, compare(name, {"eng": path}))
                print(f"{name}, {megabytes} MB: {run.cpu_seconds:.1f} core-s, {run.peak_megabytes:.0f} MB", flush=True)


def cluster():
    import distributed

    files = {language: text(language) for language in MAIN}
    with distributed.LocalCluster(host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address=None) as local:
        there = best_of(2, compare(THREE, files, "--cluster", local.scheduler_address))
    same = there.output == best_of(1, compare(THREE, files)).output
    print(f"two one-thread workers: {there.seconds:.1f} s; equal to the local run: {same}")


if __name__ == "__main__":
    sections = {
        "start-up": start_up,
        "throughput": throughput,
        "growth": growth,
        "new-words": new_words,
        "cluster": cluster,
    }
    for section in sys.argv[1:] or sections:
        sections[section]()
