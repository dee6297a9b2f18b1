"""`--replace`: reuse the ids of leaves, which are tokens that the kept scripts never use and no merge needs."""

from collections import Counter
from collections.abc import Collection, Container
from dataclasses import replace
from heapq import heappop, heappush

from tokstat.characters import COMMON, MIXED, SCRIPTS, script_of
from tokstat.errors import TokstatError, suggest
from tokstat.extend.plan import Plan
from tokstat.tokenizer.base import Tokenizer


def parse_scripts(names: Collection[str]) -> frozenset[str]:
    known = {name.lower().replace("_", " "): name for name in SCRIPTS if name != MIXED}
    for name in names:
        if name.lower().replace("_", " ") not in known:
            raise TokstatError(
                f"--keep: unknown script {name!r}.{suggest(name, known.values())} Use Unicode's names: Latin, Han, ..."
            )
    return frozenset(known[name.lower().replace("_", " ")] for name in names)


def find_leaves(base: Tokenizer, keep: Collection[str], limit: int, spared: Container[int] = ()) -> dict[int, bytes]:
    """Find up to `limit` leaves that are not `spared`, highest id first. Any prefix can be removed alone."""
    kept = {*keep, COMMON}
    # Where no bytes can stand in for a character, its token must stay, or the character would be lost.
    has_bytes = base.byte_level or len(base.encode_pieces(["\U000f0000".encode()])[0]) == 4
    spare = {}
    for id, piece in base.plain_pieces().items():
        text = piece.decode(errors="ignore")
        if not kept.issuperset(map(script_of, text)) and (has_bytes or len(text.removeprefix("##")) > 1):
            spare[piece] = id

    def parents(piece: bytes) -> set[bytes]:
        """Return the replaceable tokens that can merge into this one. Kept tokens never contain those."""
        parts = (part for cut in range(1, len(piece)) for part in (piece[:cut], piece[cut:]))
        return spare.keys() & parts if base.algorithm == "bpe" else set()

    children = Counter(parent for piece in spare for parent in parents(piece))
    heap = sorted((-id, piece) for piece, id in spare.items() if not children[piece])
    leaves: dict[int, bytes] = {}
    while heap and len(leaves) < limit:
        _, piece = heappop(heap)
        if spare[piece] in spared:
            continue
        leaves[spare[piece]] = piece
        for parent in parents(piece):
            children[parent] -= 1
            if not children[parent]:
                heappush(heap, (-spare[parent], parent))
    return leaves


def reuse_ids(plan: Plan, leaves: dict[int, bytes]) -> Plan:
    tokens = plan.renumbered(leaves).tokens
    return replace(plan, tokens=tuple(replace(token, replaces=leaves[token.id]) for token in tokens))
