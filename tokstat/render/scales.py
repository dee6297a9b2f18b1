"""Which figure a picture of a comparison shows, and its colours. The page and the plots share them."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise

from tokstat.languages import language_name
from tokstat.render.views import ResultData

RAMP = ("#fbf6e9", "#f9e6b4", "#f6cc7d", "#f0a954", "#e3833b", "#b84e22", "#8a2d1b", "#521517")
"""Darker at every step, so that its order survives colour blindness and a grey print."""
FIRST_DARK = 5
"""From this step of the ramp on, text must be white."""


@dataclass(frozen=True)
class Scale:
    """A field of `compare`'s rows. Its steps are fixed, so a colour means the same in every report."""

    field: str
    name: str
    meaning: str
    steps: tuple[float, ...]

    def step(self, value: float) -> int:
        """The value's place in RAMP, as it is printed: 1.996 shows as 2.00 and has the colour of 2."""
        return bisect_right(self.steps, round(value, 2))

    @property
    def ranges(self) -> list[str]:
        inner = [f"{low:g}–{high:g}" for low, high in pairwise(self.steps)]
        return [f"under {self.steps[0]:g}", *inner, f"{self.steps[-1]:g} or more"]


def scale_of(result: ResultData) -> Scale:
    """The premium where there is one to show, else fertility: per word if every language has words."""
    baseline, steps = result.signature.get("baseline"), (1.25, 1.5, 2, 3, 4, 6, 10)
    if baseline and any(row["premium"] is not None and row["language"] != baseline for row in result.rows):
        return Scale("premium", "Premium", f"Tokens for the same text, relative to {language_name(baseline)}", steps)
    if all(row["tokens_per_word"] is not None for row in result.rows):
        units = {"syllable" if row.get("word_unit") == "syllable" else "word" for row in result.rows}
        return Scale("tokens_per_word", "Fertility", f"Tokens per {' or '.join(sorted(units, reverse=True))}", steps)
    return Scale("tokens_per_character", "Fertility", "Tokens per character", (0.25, 0.35, 0.5, 0.75, 1, 1.5, 2))
