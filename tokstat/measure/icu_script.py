"""Runs ICU's breakers. icu.py imports this, and also runs it as a script, so it imports as little as it can."""

import marshal
import sys
from array import array
from operator import itemgetter


def utf16_starts(breaker: str, utf32: bytes) -> bytes:
    """Return where each word or grapheme starts, as C integers. `breaker` is a class of `icu4py.breakers`."""
    from icu4py import breakers

    segments = getattr(breakers, breaker)(utf32.decode("utf-32-le"), "").segments()
    return array("i", map(itemgetter(0), segments)).tobytes()


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    while True:  # until the input ends, which raises EOFError
        marshal.dump(utf16_starts(*marshal.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.flush()
