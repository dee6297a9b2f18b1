"""Measure the peak memory of `tokstat words` on a text in which every word is new.

python benchmarks/words_memory.py [WORDS]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from timing import run_tokstat

WORDS_A_LINE, LETTERS = 100, 9


def main(words):
    with TemporaryDirectory() as folder:
        shape = (words // WORDS_A_LINE, WORDS_A_LINE, LETTERS + 1)
        text = np.random.default_rng(0).integers(ord("a"), ord("z") + 1, shape, np.uint8)
        text[:, :, -1], text[:, -1, -1] = ord(" "), ord("\n")
        text.tofile(path := Path(folder) / "words.txt")
        done = run_tokstat("words", "-t", "mistral", "-c", path, "--engine", "reference")
    print(f"{words:,} words: {done.cost}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3_000_000)
