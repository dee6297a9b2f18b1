"""The settings of `tune`, with their defaults and their limits."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from tokstat.errors import TokstatError

Train = Literal["rows", "lora", "all"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of `tokstat.tune` that steer the training. They are documented there."""

    train: Train
    alpha: float = 0.5
    temperature: float = 2.0
    steps: int | None = None
    batch_size: int = 4
    accumulate: int = 1
    length: int = 256
    row_rate: float = 0.02
    learning_rate: float
    lora_rank: int = 16
    held_out_segments: int = 50
    seed: int = 0
    save_every: int = 100

    def __post_init__(self) -> None:
        if self.train not in get_args(Train):
            raise TokstatError(f"--train takes {', '.join(get_args(Train))}, not {self.train!r}.")
        if not 0 <= self.alpha <= 1:
            raise TokstatError(f"--alpha must be from 0 (the teachers alone) to 1 (the text alone), not {self.alpha}.")
        for name, value in vars(self).items():
            if name not in ("train", "alpha", "seed") and value is not None and not 0 < value < math.inf:
                raise TokstatError(f"--{name.replace('_', '-')} must be above 0, not {value}.")

    def signature(self) -> dict[str, Any]:
        """Return the settings that the result depends on. An interrupted run resumes only if they are unchanged.

        Format version 1 stores `held_out_segments` under the key `held_out`.
        """
        return {
            "held_out" if name == "held_out_segments" else name: value
            for name, value in asdict(self).items()
            if name != "save_every"
        }


def default_learning_rate(train: Train, random_weights: bool) -> float:
    """Return AdamW's learning rate, which applies to every trained weight except the new tokens' rows."""
    if random_weights:
        return 1e-3
    return 2e-4 if train == "lora" else 2e-5
