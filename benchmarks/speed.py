"""Measure the figures of docs/speed.md. Each is for a whole process, with the tokenizers already downloaded.

    TOKSTAT_TEST_DATA=... python benchmarks/speed.py [SECTION...]

Sections: throughput, start-up, small-files, long-word, new-words and cluster. By default, all are run. If
TOKSTAT_RELEASE names the folder of another checkout, the first row of throughput times that too.
"""

import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
from timing import TOKSTAT, best_of, in_release, public_data, run, side_by_side

from tokstat import load_tokenizer

DATA = public_data()
RUNS = 7
THREE = "gemma,mistral,gpt4"
MAIN = ("ukr", "swe", "eng")
THROUGHPUT = [
    (MAIN, THREE),
    *(([language], name) for language in ("ukr", "eng") for name in ("mbert", "xlm-r", "smollm2")),
    (["tha"], THREE),
    (["zho"], THREE),
]


def text(language):
    return DATA / "text" / f"{language}.txt"


def compare(names, files, *options, command="compare"):
    corpora = [f"--corpus={language}={path}" for language, path in files.items()]
    return [*TOKSTAT, command, "--tokenizers", names, *corpora, *(options or ["--format", "json"])]


def count_only(names, paths, *options):
    specs = [f"{one.format}={one.source.path}={one.pattern or ''}" for one in map(load_tokenizer, names.split(","))]
    return [sys.executable, Path(__file__).with_name("count_only.py"), *options, *specs, "--", *paths]


def check_counts(ours, script, names):
    rows = ours.json()["results"]
    counted = [sum(row["tokens"] for row in rows if row["tokenizer"] == name) for name in names.split(",")]
    if counted != list(map(int, script.output.split())):
        sys.exit(f"the counts differ: {counted} and {script.output.split()}")


def throughput(folder):
    print("| Text | MB | Tokenizers | Script, s | tokstat, s | Times as fast | Peak MB | Release, s |")
    for languages, names in THROUGHPUT:
        files = {language: text(language) for language in languages}
        icu = ["--icu"] if languages[0] in ("tha", "zho") else []
        megabytes = sum(path.stat().st_size for path in files.values()) / 1e6
        commands = [count_only(names, files.values(), *icu), command := compare(names, files)]
        commands += filter(None, [languages is MAIN and in_release(command)])
        script, ours, *release = side_by_side(RUNS if megabytes < 20 else 3, *commands)
        check_counts(ours, script, names)
        cells = [", ".join(languages), f"{megabytes:.1f}", names, f"{script.seconds:.2f}", f"{ours.seconds:.2f}"]
        cells += [f"{script.seconds / ours.seconds:.2f}", f"{ours.peak_megabytes:.0f}"]
        print("|", " | ".join([*cells, *(f"{one.seconds:.2f}" for one in release)]), "|", flush=True)


def start_up(folder):
    """The script counts the two files that a premium needs."""
    flores = [DATA / "mirror/flores200_dataset/devtest" / f"{code}.devtest" for code in ("ukr_Cyrl", "eng_Latn")]
    command = [*TOKSTAT, "compare", "--tokenizers", THREE, "--lang"]
    script, ours, usage = side_by_side(RUNS, count_only(THREE, flores), [*command, "ukr"], [*TOKSTAT, "--help"])
    print(f"--help: {usage.seconds:.2f} s")
    ratio = ours.seconds / script.seconds
    print(f"--lang ukr: {ours.seconds:.2f} s, {ratio:.2f} times the script's {script.seconds:.2f} s")
    print(f"--lang all: {best_of(3, [*command, 'all']).cost}", flush=True)


def small_files(folder):
    for language in ("eng", "ukr"):
        lines = text(language).read_bytes().splitlines(keepends=True)
        (parts := folder / language).mkdir()
        for number, (start, end) in enumerate(pairwise(np.linspace(0, len(lines), 10_001).astype(int))):
            (parts / f"{number}.txt").write_bytes(b"".join(lines[start:end]))
        one, many = side_by_side(RUNS, *(compare(THREE, {language: path}) for path in (text(language), parts)))
        if one.json()["results"] != many.json()["results"]:
            sys.exit("the results differ")
        print(f"{language}: one file {one.seconds:.2f} s, 10,000 files {many.seconds:.2f} s, ", end="")
        print(f"{many.seconds / one.seconds:.2f} times as long", flush=True)


def random_letters(*shape, seed=0):
    return np.random.default_rng(seed).integers(ord("a"), ord("z") + 1, shape, np.uint8)


def long_word(folder):
    (path := folder / "word.txt").write_bytes(random_letters(750_000).tobytes())
    options = {"compare": [], "words": [], "report": ["-o", folder / "report.html"]}
    commands = [compare(THREE, {"eng": path}, *own, command=command) for command, own in options.items()]
    for command, done in zip(options, side_by_side(3, *commands), strict=True):
        print(f"{command}: {done.cost}", flush=True)


def new_words(folder):
    """Measure memory when every word is nine random letters, which is the worst case for a cache of chunks."""
    for megabytes in (30, 300):
        with (folder / f"{megabytes}.txt").open("wb") as file:
            for seed in range(megabytes):
                letters = random_letters(1000, 100, 10, seed=seed)
                letters[:, :, -1], letters[:, -1, -1] = ord(" "), ord("\n")
                file.write(letters.tobytes())
    for command, name in [("compare", "gpt4o"), ("compare", "mistral"), ("compare", "mbert"), ("scripts", "qwen")]:
        small, large = (run(compare(name, {"eng": folder / f"{size}.txt"}, command=command)) for size in (30, 300))
        whole = run(compare(name, {"eng": folder / "30.txt"}, "--engine", "reference", command=command))
        growth = large.peak_megabytes / small.peak_megabytes - 1
        print(f"{command}, {name} | 30 MB: {small.cost} | 300 MB: {large.cost} | {growth:+.0%}", end="")
        print(f" | 30 MB, --engine reference: {whole.cost}", flush=True)


def cluster(folder):
    import distributed

    files = {language: text(language) for language in MAIN}
    with distributed.LocalCluster(host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address=None) as local:
        there = run(compare(THREE, files, "--format", "json", "--cluster", local.scheduler_address))
    same = there.output == run(compare(THREE, files)).output
    print(f"two one-thread workers: {there.seconds:.1f} s; equal to the local run: {same}")


SECTIONS = {
    "throughput": throughput,
    "start-up": start_up,
    "small-files": small_files,
    "long-word": long_word,
    "new-words": new_words,
    "cluster": cluster,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[section](Path(scratch))
