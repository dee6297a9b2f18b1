"""Peak memory of `tokstat words` on a text in which every word is new: python benchmarks/words_memory.py [WORDS]"""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

WORDS_A_LINE, LETTERS = 100, 9


def main(words: int) -> None:
    with TemporaryDirectory() as folder:
        shape = (words // WORDS_A_LINE, WORDS_A_LINE, LETTERS + 1)
        text = np.random.default_rng(0).integers(ord("a"), ord("z") + 1, shape, np.uint8)
        text[:, :, -1], text[:, -1, -1] = ord(" "), ord("\n")
        text.tofile(path := Path(folder) / "words.txt")
        command = [sys.executable, "-m", "tokstat", "words", "-t", "mistral", "-c", str(path), "--engine", "reference"]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)  # Linux gives kilobytes
    print(
        f"{words:,} words: {usage.ru_maxrss / 1e6:.2f} GB at the peak, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3_000_000)
