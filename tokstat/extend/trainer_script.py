"""Run the tokenizers library's BPE trainer. `merges.py` starts this file as a script, so it imports nothing of tokstat.

Standard input holds the caller's `sys.path` and the arguments of `train`, pickled. The last line of standard output is
the trained tokenizer, as JSON.
"""

import pickle
import sys

MAX_SYMBOLS = 32
"""The most symbols in a token."""

_REPEATS = 500


def train(units: list[str], weights: list[int], vocab_size: int) -> str:
    import tokenizers

    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=vocab_size, min_frequency=2, max_token_length=MAX_SYMBOLS, show_progress=False
    )
    learner = tokenizers.Tokenizer(tokenizers.models.BPE())
    learner.pre_tokenizer = tokenizers.pre_tokenizers.CharDelimiterSplit(" ")
    # The trainer takes strings, not counts. It reads a unit's repeats twice as fast when they are in one string.
    strings = (
        f"{unit} " * min(_REPEATS, weight - done)
        for unit, weight in zip(units, weights, strict=True)
        for done in range(0, weight, _REPEATS)
    )
    learner.train_from_iterator(strings, trainer)
    return str(learner.to_str())


if __name__ == "__main__":
    sys.path[:], arguments = pickle.load(sys.stdin.buffer)
    sys.stdout.flush()  # Python's start-up files may have printed something
    sys.stdout.buffer.write(b"\n" + train(*arguments).encode())
