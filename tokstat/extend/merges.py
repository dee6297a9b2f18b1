"""Learn BPE merges over units with the tokenizers library's trainer.

The trainer is fastest on one thread, and only an environment variable turns its threads off. So it runs in a process of
its own, which leaves the caller's environment alone and can be stopped with Ctrl-C.
"""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tokstat.errors import TokstatError
from tokstat.progress import progress

FEED_BUDGET = 50_000_000
"""About the most symbols that the trainer is given, repeats included. Its pair counts have 32 bits."""

Feed = tuple[list[str], list[int]]
"""Units, and how many times the trainer reads each."""


def rescale(counts: NDArray[np.int64], lengths: NDArray[np.int64], budget: float = FEED_BUDGET) -> NDArray[np.int64]:
    """Scale the counts down to fit the budget. None grows, so a pair that was seen once still counts as once."""
    total = float(counts.astype(np.float64) @ lengths)
    return np.asarray(np.ceil(counts * min(1.0, budget / max(total, 1))), np.int64)


def learn_merges(
    units: list[str], counts: Sequence[NDArray[np.int64]], merges: int, steering: Sequence[Feed] = ()
) -> tuple[list[tuple[str, str]], int]:
    """Return up to `merges` merges in order, and the number of symbols that the trainer read.

    `counts` has one array of the units' counts. For the parity-aware trainer it has one for each language, as
    `steering` has a text for each.
    """
    if not units:
        return [], 0
    trained, symbols = _train(units, counts, merges, steering)
    return [(left, right) for left, right in json.loads(trained)["model"]["merges"]], symbols


def merged_lengths(units: list[str], counts: NDArray[np.int64], merges: int, others: list[str]) -> NDArray[np.intp]:
    """Learn merges over the units, and return how many tokens they make of each unit and of each of the `others`."""
    return np.array(json.loads(_train(units, [counts], merges, (), units + others)[0]), np.intp)


def _train(
    units: list[str],
    counts: Sequence[NDArray[np.int64]],
    merges: int,
    steering: Sequence[Feed],
    measured: Sequence[str] = (),
) -> tuple[bytes, int]:
    lengths = np.fromiter(map(len, units), np.int64)
    feeds, symbols = [], 0
    for weights in (rescale(own, lengths, FEED_BUDGET / len(counts)) for own in counts):
        feeds.append(("\n".join(compress(units, weights.tolist())), weights[weights > 0].tolist()))
        symbols += int(weights @ lengths)
    steered = [("\n".join(texts), uses) for texts, uses in steering]
    return _run_trainer(feeds, min(merges, int(lengths.sum())), steered, measured), symbols


def _run_trainer(*arguments: object) -> bytes:
    command = [sys.executable, "-P", str(Path(__file__).with_name("trainer_script.py"))]
    environment = os.environ | {"TOKENIZERS_PARALLELISM": "false"}
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment) as process,
        progress("learning merges", unit="s") as advance,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            training = pool.submit(process.communicate, pickle.dumps((sys.path, arguments)))
            while wait([training], timeout=1).not_done:  # the trainer reports no progress of its own
                advance(1)
        finally:
            process.kill()
        trained, errors = training.result()
    if process.returncode:
        cause = (
            errors.decode(errors="replace").strip().rpartition("\n")[2] or "it was killed, perhaps for lack of memory"
        )
        raise TokstatError(f"the BPE trainer failed: {cause}. A smaller --budget needs less memory.")
    return trained.rpartition(b"\n")[2]
