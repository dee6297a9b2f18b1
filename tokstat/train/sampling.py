"""Each language's share of the training text."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from tokstat.errors import TokstatError, suggest

_DEFAULTS = {"proportional": None, "alpha": 0.3, "unimax": 4.0, "parity": None}


@dataclass(frozen=True)
class Sampling:
    method: str
    value: float | None = None
    """`alpha`: the exponent. `unimax`: how many times a language's text may be used."""

    def __str__(self) -> str:
        return self.method if self.value is None else f"{self.method}:{self.value:g}"


def parse_sampling(typed: str) -> Sampling:
    method, colon, number = (part.strip() for part in typed.lower().partition(":"))
    if method not in _DEFAULTS or (colon and _DEFAULTS[method] is None):
        raise TokstatError(
            f"--sampling {typed} is not proportional, alpha[:EXPONENT], unimax[:REPEATS] or parity."
            + suggest(typed, _DEFAULTS)
        )
    if not colon:
        return Sampling(method, _DEFAULTS[method])
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    if method == "alpha" and not 0 <= value <= 1:
        raise TokstatError(f"--sampling {typed}: the exponent is from 0 (even) to 1 (proportional), as in alpha:0.3.")
    if method == "unimax" and not 1 <= value < math.inf:
        raise TokstatError(f"--sampling {typed}: the cap on repeats is a number from 1 up, as in unimax:4.")
    return Sampling(method, value)


def allot(sizes: Mapping[str, float], sampling: Sampling, budget: float) -> dict[str, float]:
    """Bytes of training text for each language. They sum to the budget, or to the corpus's size if that is less.

    >>> allot({"big": 90, "small": 10}, Sampling("unimax", 2), 100)
    {'big': 80.0, 'small': 20}
    """
    total = min(budget, sum(sizes.values()))
    if sampling.method == "unimax":
        return _unimax(sizes, total, sampling.value or 1)
    if sampling.method == "parity":
        # That trainer never weighs one language's counts against another's, so repeats would tell it nothing.
        return _unimax(sizes, total, 1)
    weights = {language: size ** (1 if sampling.value is None else sampling.value) for language, size in sizes.items()}
    return {language: total * weight / sum(weights.values()) for language, weight in weights.items()}


def _unimax(sizes: Mapping[str, float], total: float, repeats: float) -> dict[str, float]:
    """Chung et al. 2023: from the smallest language up, an even share of what is left, or all that the cap allows."""
    allotted = dict(sizes)
    for done, language in enumerate(sorted(sizes, key=sizes.__getitem__)):
        allotted[language] = min(total / (len(sizes) - done), sizes[language] * repeats)
        total -= allotted[language]
    return allotted
