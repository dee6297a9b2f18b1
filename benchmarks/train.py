"""Measure the figures of docs/training.md: a Swedish WordPiece, the sampling methods on eight languages, and memory.

TOKSTAT_TEST_DATA=... python benchmarks/train.py [swedish] [sampling] [memory]
"""

import sys
import tempfile
from pathlib import Path

from timing import public_data, run_tokstat

DATA = public_data()
LANGUAGES = ["ukr", "swe", "eng", "tha", "mri", "zho_Hant", "hin", "amh"]
EIGHT = [f"--corpus={language}={DATA / 'text' / language[:3]}.txt" for language in LANGUAGES]


def run(*arguments):
    """Return the command's JSON and what it cost."""
    done = run_tokstat(*arguments)
    return done.json(), done.cost


def swedish(scratch):
    options = ["--algorithm", "wordpiece", "--vocab-size", 16_000, "--special-tokens", "<s>,</s>,<pad>,[UNK],[MASK]"]
    found, cost = run("train", "--corpus", f"swe={DATA}/text/swe.txt", *options, "-o", scratch / "swe")
    print(f"{found['vocab_size']} pieces, {found['special_tokens']}: {cost}")
    compared, _ = run("compare", "--corpus", "ntrex", "--lang", "swe", "--tokenizers", f"{scratch / 'swe'},mbert")
    for row in found["results"] + compared["results"]:
        name = Path(row.get("tokenizer", "held out")).name
        print(f"{name}: {row['tokens_per_word']:.3f} tokens a word, {row['lost_character_rate']:.3%} lost")


def sampling(scratch):
    folders = []
    for method in ("proportional", "alpha:0.3", "unimax", "parity"):
        folders.append(str(scratch / method.partition(":")[0]))
        steer = ["--steer", "flores:dev"] if method == "parity" else []
        found, cost = run("train", *EIGHT, "--budget", 16, "--sampling", method, *steer, "-o", folders[-1])
        shares = ", ".join(f"{row['language']} {row['training_share']:.1%}" for row in found["results"])
        print(f"{method}: {found['vocab_size']} tokens; {shares}; {cost}", flush=True)
    options = ["--lang", ",".join(LANGUAGES), "--tokenizers", ",".join(folders), "--metrics", "gini"]
    compared, _ = run("compare", "--corpus", "ntrex", *options)
    for folder in folders:
        rows = [row for row in compared["results"] if row["tokenizer"] == folder]
        premiums = ", ".join(f"{row['language']} {row['premium']:.2f}" for row in rows)
        tokens = {row["language"]: row["tokens"] for row in rows}
        print(f"{Path(folder).name}: {premiums}; Gini {rows[0]['gini']:.3f}; ", end="")
        print(f"{tokens['eng_Latn']:,} English tokens, {sum(tokens.values()):,} in all")


def memory(scratch):
    """Train with one budget on a corpus, on ten copies of it, with each algorithm, and on text without spaces."""
    cases = [("ukr", "bpe", 1), ("ukr", "bpe", 10), ("ukr", "wordpiece", 1), ("ukr", "unigram", 1), ("tha", "bpe", 1)]
    for language, algorithm, copies in cases:
        text = (DATA / "text" / f"{language}.txt").read_bytes()
        with (scratch / "corpus.txt").open("wb") as file:
            file.writelines([text] * copies)
        options = ["--algorithm", algorithm, "--vocab-size", 16_000, "--budget", 5, "--force"]
        _, cost = run("train", "--corpus", f"{language}={scratch}/corpus.txt", *options, "-o", scratch / "out")
        print(f"{language}, {algorithm}, 5 MB of {copies * len(text) / 1e6:.0f} MB: {cost}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (swedish, sampling, memory)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
