"""Measure `tokstat extend`: fertility on NTREX as the tokenizers' own libraries count it, and time and memory.

    TOKSTAT_TEST_DATA=... python benchmarks/extend.py [RUN...]

Runs: mistral, gemma, mistral-phrases, gemma-phrases (Ukrainian, +70,000), whole-words (Llama 3 with a wider
pre-tokenizer), names (tokens spent on one book's names), probe (the cost of keeping llama.cpp's probe text), scripts
(other languages and formats), growth (memory on a corpus ten times the size), random-words (memory on text that never
repeats) and against-release (the time of Mistral +70,000 here and in the checkout whose folder TOKSTAT_RELEASE names).
By default, all are run; against-release only if that variable is set.
"""

import json
import os
import random
import string
import sys
import tempfile
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import regex
from sentencepiece import SentencePieceProcessor
from timing import TOKSTAT, in_release, public_data, run_tokstat, side_by_side
from tokenizers import Tokenizer

import tokstat

DATA = public_data()
RELEASE = os.environ.get("TOKSTAT_RELEASE")
SCRIPTS = [
    ("mistral", "amh"),
    ("gpt2", "hin"),
    ("gpt4", "tha"),
    ("smollm2", "mri"),
    ("t5", "mri"),
    ("mbert", "hin"),
]
WIDENED = [
    ("hin", 8000, []),
    ("hin", 8000, ["--whole-words"]),
    ("hin", 8000, ["--phrases"]),
    ("tha", 8000, []),
    ("tha", 8000, ["--whole-words"]),
    ("tha", 8000, ["--phrases"]),
    ("ukr", 32000, []),
    ("ukr", 32000, ["--whole-words"]),
    ("ukr", 32000, ["--phrases"]),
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


def whole_words(folder):
    base, english = tokstat.load_tokenizer("llama3").encoding, ntrex("src.eng")
    for language, size, options in WIDENED:
        corpus, lines = DATA / "text" / f"{language}.txt", ntrex(f"ref.{language}")
        printed, cost = extend(folder, "llama3", corpus, "--lang", language, "--tokens", size, *options)
        extended = Tokenizer.from_file(str(folder / "out" / "tokenizer.json"))
        own, other = (extended.encode_batch(texts, add_special_tokens=False) for texts in (lines, english))
        before, after = (sum(map(len, rows)) for rows in (base.encode_ordinary_batch(lines), own))
        changed = sum(new.ids != old for new, old in zip(other, base.encode_ordinary_batch(english), strict=True))
        words = sum(len(line.split()) for line in lines)
        figures = f"{before:,} to {after:,} tokens, {before / words:.3f} to {after / words:.3f} a word"
        added = f"+{printed['added_tokens']:,}"
        print(language, added, *options, figures, f"{changed} English lines changed", cost, sep=" | ", flush=True)


def names(folder):
    """Count the tokens that are a capitalised word with at least 30 uses, over 90% of them in five runs of the text."""
    corpus, run_length = DATA / "text" / "ukr.txt", 100_000
    _, cost = extend(folder, "mistral", corpus, "--lang", "ukr", "--tokens", 16000)
    uses = defaultdict(Counter)
    for word in regex.finditer(r"\b\p{Lu}[\p{Ll}'’]+\b", corpus.read_text("utf-8")):
        uses[word[0]][word.start() // run_length] += 1
    crowded = {word for word, runs in uses.items() if sum(n for _, n in runs.most_common(5)) > 0.9 * runs.total()}
    words = [str(token["piece"]).strip() for token in json.loads((folder / "out/plan.json").read_bytes())["tokens"]]
    found = sum(word in crowded and uses[word].total() >= 30 for word in words)
    places = [f"{word} is token {words.index(word) + 1 if word in words else None}" for word in ("Україна", "Чіпка")]
    print(f"{found} one-book names", *places, cost, sep=" | ", flush=True)


def probe(folder):
    for base in ("llama3", "gpt4o", "gpt4", "smollm2"):
        for language, size in (("ukr", 16000), ("zho", 8000)):
            printed, cost = extend(folder, base, DATA / "text" / f"{language}.txt", "--tokens", size)
            print(base, language, printed.get("llama_cpp"), cost, sep=" | ", flush=True)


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


def random_words(folder):
    """Compare 30 MB of random nine-letter words with 300 MB."""
    letters, corpus = random.Random(0), folder / "random.txt"
    with corpus.open("w", encoding="utf-8") as file:
        for megabytes in range(1, 301):
            text = "".join(letters.choices(string.ascii_lowercase, k=900_000))
            words = [text[at : at + 9] for at in range(0, len(text), 9)]
            file.writelines(" ".join(words[at : at + 20]) + "\n" for at in range(0, len(words), 20))
            file.flush()
            if megabytes in (30, 300):
                _, cost = extend(folder, "mistral", corpus, "--lang", "eng", "--tokens", "8000")
                print(f"{megabytes} MB", cost, sep=" | ", flush=True)


def against_release(folder):
    arguments = ["--base", "mistral", "--corpus", DATA / "text" / "ukr.txt", "--lang", "ukr", "--tokens", "70000"]
    command = [*TOKSTAT, "extend", *arguments, "--force", "-o"]
    if not (release := in_release([*command, folder / "release"])):
        sys.exit("error: set TOKSTAT_RELEASE to the folder of another checkout of tokstat.")
    theirs, ours = side_by_side(5, release, [*command, folder / "ours"])
    print(f"release | {theirs.cost}\nthis checkout | {ours.cost}")
    print(f"{theirs.seconds / ours.seconds:.2f} times as fast as the release", flush=True)


RUNS = {
    "mistral": partial(ukrainian, "mistral", []),
    "gemma": partial(ukrainian, "gemma", []),
    "mistral-phrases": partial(ukrainian, "mistral", ["--phrases"]),
    "gemma-phrases": partial(ukrainian, "gemma", ["--phrases"]),
    "whole-words": whole_words,
    "names": names,
    "probe": probe,
    "scripts": scripts,
    "growth": growth,
    "random-words": random_words,
    "against-release": against_release,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or [name for name in RUNS if RELEASE or name != "against-release"]:
        with tempfile.TemporaryDirectory() as scratch:
            RUNS[name](Path(scratch))
