"""Measure the time, memory and size of a report on 204 languages and 8 tokenizers.

[TOKSTAT_TEST_DATA=...] python benchmarks/report.py [TOKENIZERS...]
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import TOKSTAT, public_data, run

# The second set has a Unigram and a WordPiece tokenizer.
SETS = ("gemma3,gemma,llama4,llama3,tekken,mistral,gpt4o,gpt4", "gemma3,llama4,llama3,tekken,mistral,gpt4o,xlm-r,mbert")


def main(sets):
    if os.environ.get("TOKSTAT_TEST_DATA"):  # otherwise FLORES and the rank files are downloaded
        public_data()
    print("| Tokenizers | Seconds | CPU seconds | Peak MB | Page MB |\n|---|--:|--:|--:|--:|")
    for tokenizers in sets:
        with TemporaryDirectory() as folder:
            page = Path(folder) / "report.html"
            done = run([*TOKSTAT, "report", "-c", "flores", "-l", "all", "-t", tokenizers, "-o", page])
            figures = f"{done.seconds:.0f} | {done.cpu_seconds:.0f} | {done.peak_megabytes:,.0f}"
            print(f"| {tokenizers.replace(',', ', ')} | {figures} | {page.stat().st_size / 1e6:.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or SETS)
