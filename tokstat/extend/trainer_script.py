"""Run the tokenizers library's BPE trainer. `merges.py` starts this file as a script, so it imports nothing of tokstat.

Standard input holds the caller's `sys.path` and the arguments of `train`, pickled. The last line of standard output is
JSON: the trained tokenizer or, if there are units to measure, the number of tokens that it makes of each.
"""

import pickle
import re
import sys
from collections.abc import Iterator

MAX_SYMBOLS = 32
"""The most symbols in a token."""

_REPEATS, _STRING_SYMBOLS = 500, 500
_Feed = tuple[str, list[int]]
"""The units, one on each line, and how many times to read each. One string takes a quarter of the memory of a list."""


def _strings(feed: _Feed) -> Iterator[str]:
    """The trainer takes strings, not counts. It reads units twice as fast when many are in one string."""
    (lines, weights), text = feed, ""
    for unit, weight in zip(re.finditer(".+", lines), weights, strict=True):
        for done in range(0, weight, _REPEATS):
            text += f"{unit[0]} " * min(_REPEATS, weight - done)
            if len(text) >= _STRING_SYMBOLS:
                yield text
                text = ""
    if text:
        yield text


def train(feeds: list[_Feed], merges: int, steering: list[_Feed], measured: list[str]) -> str:
    import tokenizers

    learner = tokenizers.Tokenizer(tokenizers.models.BPE())
    learner.pre_tokenizer = tokenizers.pre_tokenizers.CharDelimiterSplit(" ")
    settings = {"min_frequency": 2, "max_token_length": MAX_SYMBOLS, "show_progress": False}
    if steering:
        # The trainer skips the steering text's symbols that are not in its alphabet, and they too are tokens.
        alphabet = sorted({symbol for lines, _ in steering for symbol in lines} - set(" \n"))
        parity = tokenizers.trainers.ParityBpeTrainer(
            num_merges=merges, variant="window", initial_alphabet=alphabet, **settings
        )
        parity.train_from_iterator(learner, [*map(_strings, feeds)], [*map(_strings, steering)])
    else:
        size = len(set(feeds[0][0]) - set(" \n")) + merges
        learner.train_from_iterator(_strings(feeds[0]), tokenizers.trainers.BpeTrainer(vocab_size=size, **settings))
    return str([len(learner.encode(unit)) for unit in measured] if measured else learner.to_str())


if __name__ == "__main__":
    sys.path[:], arguments = pickle.load(sys.stdin.buffer)
    sys.stdout.flush()  # Python's start-up files may have printed something
    sys.stdout.buffer.write(b"\n" + train(*arguments).encode())
