"""A plan applied to a rank file or a tekken file, and those as a tokenizer.json."""

import base64
import json
import re

from tokstat.errors import TokstatError
from tokstat.extend.formats.tokenizer_json import (
    Document,
    added_token,
    byte_level_name,
    new_document,
    splits,
)
from tokstat.extend.plan import Plan
from tokstat.tokenizer.ranks import RankTokenizer

_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}


def extend(plan: Plan, base: RankTokenizer) -> RankTokenizer:
    """A rank file needs no filler: the ids of the special tokens stay a gap in it."""
    ranks = base.ranks | {token.piece: token.id for token in plan.tokens}
    return RankTokenizer(base.source, ranks, base.pattern, base.special_tokens, base.format)


def skips_ids(plan: Plan, base: RankTokenizer) -> bool:
    """Whether unused ids lie before the plan's, which a tekken file cannot hold."""
    return plan.size != max(base.ranks.values()) + 1 + len(plan.tokens)


def tekken_document(extended: RankTokenizer) -> Document:
    """The base's file with its unused ranks cut off, which would otherwise stand where the new tokens must."""
    document: Document = json.loads(extended.source.path.read_bytes()) if extended.source.path else {}
    config, ranks = document["config"], extended.ranks
    first = config["default_num_special_tokens"]
    if max(ranks.values()) + 1 != first + len(ranks):
        raise TokstatError(
            f"{extended.name}: a tekken file cannot skip ids, and the plan's begin after a gap. "
            "Extend the model's tokenizer.json instead."
        )
    document["vocab"] = document["vocab"][: config["default_vocab_size"] - first]
    for piece in sorted(ranks, key=ranks.__getitem__)[len(document["vocab"]) :]:
        text = piece.decode(errors="ignore")
        entry = {"rank": ranks[piece] - first, "token_bytes": base64.b64encode(piece).decode()}
        document["vocab"].append({**entry, "token_str": text if text.encode() == piece else None})
    config |= {"num_vocab_tokens": len(ranks), "default_vocab_size": first + len(ranks)}
    return document


def _for_oniguruma(pattern: str) -> str:
    """There `{1,3}+` repeats the group, and `$` ends any line."""
    return re.sub(r"(?<=\d\})\+", "", pattern).replace("+$|", r"+\z|")


def pre_tokenizer(pattern: str) -> Document:
    split = {"type": "Split", "pattern": {"Regex": _for_oniguruma(pattern)}, "behavior": "Isolated", "invert": False}
    return {"type": "Sequence", "pretokenizers": [split, dict(_BYTE_LEVEL)]}


def as_document(base: RankTokenizer, special: dict[str, int]) -> Document:
    vocab = {byte_level_name(piece): base.ranks[piece] for piece in sorted(base.ranks, key=base.ranks.__getitem__)}
    merges = list(splits(vocab, vocab))
    return new_document(
        {"type": "BPE", "ignore_merges": True, "vocab": vocab | special, "merges": merges},
        added_tokens=[added_token(special[name], name) for name in sorted(special, key=special.__getitem__)],
        pre_tokenizer=pre_tokenizer(base.pattern),
        decoder=dict(_BYTE_LEVEL),
    )
