"""Keep certain pairs of the base's tokens from merging, and estimate how much longer that leaves the text."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tokstat.extend.merges import merged_lengths
from tokstat.extend.units import FIRST_SYMBOL, SYMBOLS, Alphabet, as_codes, as_text

TRIAL_SYMBOLS = 100_000
"""A trial learns from the most frequent units: this many symbols of them, or ten for each merge if that is more."""
_GROUP = 10_000
_LINE, _SPACE = map(ord, "\n ")


@dataclass(frozen=True)
class CutUnits:
    texts: list[str]
    """The units, with a space wherever no merge may cross."""
    cuts: NDArray[np.intp]
    """The number of those in each unit."""
    barred: list[str]
    """The symbols of the characters that cannot be built from their bytes."""


def cut_between(units: list[str], alphabet: Alphabet, pairs: Collection[tuple[int, int]]) -> CutUnits:
    """Cut between any two symbols that are one of the `pairs` of ids, and around a character that starts with one."""
    barred = [symbol for symbol, run in alphabet.runs.items() if run[:2] in pairs]
    keys = [(left + FIRST_SYMBOL) * SYMBOLS + right + FIRST_SYMBOL for left, right in pairs]
    texts, in_each = units.copy(), np.zeros(len(units), np.intp)
    for start in range(0, len(units), _GROUP):
        codes = as_codes("\n".join([*units[start : start + _GROUP], ""]))
        left, right, is_barred = codes[:-1], codes[1:], np.isin(codes, list(map(ord, barred)))
        cuts = np.isin(left.astype(np.int64) * SYMBOLS + right, keys) | is_barred[:-1] | is_barred[1:]
        places = np.flatnonzero(cuts & (left != _LINE) & (right != _LINE)) + 1
        group = as_text(np.insert(codes, places, _SPACE)).split("\n")
        in_each[start : start + _GROUP] = np.diff(np.searchsorted(places, np.flatnonzero(codes == _LINE)), prepend=0)
        for at in np.flatnonzero(in_each[start : start + _GROUP]).tolist():  # the others need no second copy
            texts[start + at] = group[at]
    return CutUnits(texts, in_each, barred)


def _bytes_left(alphabet: Alphabet, barred: Collection[str], merges: int) -> float:
    """The extra tokens of the characters that stay in bytes, if the merges go to the most frequent ones."""
    extra = {symbol: alphabet.counts[ord(symbol)] * (len(run) - 1) for symbol, run in alphabet.runs.items()}
    built = sorted((extra[symbol] for symbol in extra.keys() - barred if alphabet.roles[ord(symbol)]), reverse=True)
    return float(sum(extra.values()) - sum(built[:merges]))


def estimate_cost(
    units: list[str],
    cut: CutUnits,
    alphabet: Alphabet,
    counts: NDArray[np.int64],
    uses: NDArray[np.float64],
    symbols: float,
    merges: int,
    negligible: float,
) -> float | None:
    """Estimate the share by which the cuts lengthen a text of `symbols`, once there are `merges` merges.

    The trainer reads each unit `counts` times, and the text holds it `uses` times. Returns None, without a trial, if
    the cuts are so few that the share is plainly below `negligible`.
    """
    lengths = np.fromiter(map(len, units), np.intp, len(units))
    in_bytes = _bytes_left(alphabet, (), merges)
    unbuilt, shortest = _bytes_left(alphabet, cut.barred, merges) - in_bytes, symbols - uses @ (lengths - 1)
    if unbuilt + 2 * (uses @ cut.cuts) <= negligible * shortest:  # a cut costs about one token at each use
        return None
    if not units:
        return unbuilt / (symbols + in_bytes)
    order = np.argsort(-counts, kind="stable")
    room = max(TRIAL_SYMBOLS, 10 * merges)
    frequent, rest = np.split(order, [np.searchsorted(np.cumsum(lengths[order]), room) + 1])
    step = int(lengths[rest].sum()) // room + 1
    measured = np.concatenate([frequent, rest[::step]])
    weights = np.concatenate([uses[frequent], uses[rest[::step]] * step])

    def length(texts: list[str]) -> float:
        learned, others = ([texts[at] for at in places.tolist()] for places in (frequent, rest[::step]))
        return float(
            symbols - weights @ (lengths[measured] - merged_lengths(learned, counts[frequent], merges, others))
        )

    with ThreadPoolExecutor(2) as pool:
        free, kept = pool.map(length, [units, cut.texts])
    return (kept + in_bytes + unbuilt) / (free + in_bytes) - 1
