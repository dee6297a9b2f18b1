"""How to tune."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from tokstat.errors import TokstatError

Train = Literal["rows", "lora", "all"]


@dataclass(frozen=True)
class Settings:
    """The command-line options of the same names. A run resumes only under the same ones."""

    train: Train
    alpha: float
    temperature: float
    steps: int | None
    batch_size: int
    accumulate: int
    length: int
    row_rate: float
    learning_rate: float
    lora_rank: int
    held_out: int
    seed: int

    def __post_init__(self) -> None:
        if self.train not in get_args(Train):
            raise TokstatError(f"--train takes {', '.join(get_args(Train))}, and not {self.train!r}.")
        if not 0 <= self.alpha <= 1:
            raise TokstatError(f"--alpha must be from 0 (the teachers alone) to 1 (the text alone), not {self.alpha}.")
        for name, value in vars(self).items():
            if name not in ("train", "alpha", "seed") and value is not None and not 0 < value < math.inf:
                raise TokstatError(f"--{name.replace('_', '-')} must be above 0, and is {value}.")
