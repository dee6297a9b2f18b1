"""Whether llama.cpp's converter will recognise an extended tokenizer.

The converter (convert_hf_to_gguf.py) tells byte-level and WordPiece tokenizers apart by a hash of the ids that they
give one probe text, and stops at a hash that it does not know. So an extension that leaves those ids as they are is
recognised as its base is.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

from tokstat.extend.plan import Plan
from tokstat.tokenizer.base import Tokenizer

PROBE = (
    "\n \n\n \n\n\n \t \t\t \t\n  \n   \n    \n     \n"
    "🚀 (normal) 😶\u200d🌫️ (multiple emojis concatenated) ✅ 🦙🦙"
    " 3 33 333 3333 33333 333333 3333333 33333333 3.3 3..3 3...3"
    " កាន់តែពិសេសអាច😁 ?我想在apple工作1314151天～ ------======= нещо на Български"
    " ''''''```````\"\"\"\"......!!!!!!??????"
    " I've been 'told he's there, 'RE you sure? 'M not sure I'll make it, 'D you like some tea? We'Ve a'lL"
)
"""`chktxt` of llama.cpp's converter. Like a file's signature, it works only if it is exact."""
MAX_COST = 0.01
"""The probe's ids are kept if the training text then takes at most this many more tokens."""

Status = Literal["not_needed", "recognised", "not_recognised", "other_pattern"]


@dataclass(frozen=True)
class Probe:
    """What must not become a token, if the probe text is to keep its ids."""

    pairs: frozenset[tuple[int, int]] = frozenset()
    """The base's tokens that are neighbours within a pre-token."""
    pieces: frozenset[bytes] = frozenset()
    """The texts that would be used in place of the base's tokens, spelled as in a plan."""


def uses_probe(base: Tokenizer) -> bool:
    return base.byte_level or base.algorithm == "wordpiece"


def probe_ids(tokenizer: Tokenizer) -> list[int]:
    return tokenizer.ids([PROBE]).tolist()[0]


def read_probe(base: Tokenizer) -> Probe:
    found, opens = base.pretokenize([PROBE])
    ids, pairs, pieces = found.flat.tolist(), set[tuple[int, int]](), set[bytes]()
    for start, end in pairwise([*opens.nonzero()[0].tolist(), len(ids)]):
        pairs.update(pairwise(ids[start:end]))
        parts = [base.vocabulary.pieces[id] for id in ids[start:end]]
        text, edges = b"".join(parts), [0, *accumulate(map(len, parts))]
        for at, (first, after) in enumerate(pairwise(edges)):
            if base.algorithm == "wordpiece":  # it takes the longest match, wherever that ends
                pieces.update((b"##" if at else b"") + text[first:last] for last in range(after + 1, len(text) + 1))
            else:
                pieces.update(text[first:last] for last in edges[at + 2 :])
    return Probe(frozenset(pairs), frozenset(pieces))


def status(plan: Plan, base: Tokenizer, extended: Tokenizer) -> Status:
    if plan.pattern:
        return "other_pattern"
    if not uses_probe(base):
        return "not_needed"
    return "recognised" if probe_ids(base) == probe_ids(extended) else "not_recognised"
