"""A new tokenizer's special tokens: the role that each spelling implies, and which ones are added to every text."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokenizers import Tokenizer, processors

from tokstat.errors import TokstatError
from tokstat.progress import notice

DEFAULTS = {
    "bpe": ("<s>", "</s>", "<pad>"),
    "unigram": ("<s>", "</s>", "<pad>", "<unk>"),
    "wordpiece": ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"),
}
# Each role's spellings in order of preference, in lower case and without brackets or bars.
_SPELLINGS = {
    "bos_token": ("s", "bos", "begin_of_text", "startoftext"),
    "eos_token": ("/s", "eos", "end_of_text", "endoftext"),
    "unk_token": ("unk",),
    "pad_token": ("pad", "padding"),
    "mask_token": ("mask",),
    "cls_token": ("cls",),
    "sep_token": ("sep",),
}


@dataclass(frozen=True)
class SpecialTokens:
    tokens: list[str]
    """In the order of their ids, from 0."""
    roles: dict[str, str]
    """The token for each role, under the role's name in transformers: `{"bos_token": "<s>"}`."""


def choose_special_tokens(typed: str | Sequence[str] | None, algorithm: str, blank: Tokenizer) -> SpecialTokens:
    """Check the tokens that the user gave, or take the defaults, and find their roles.

    `blank` is the untrained tokenizer. Its pre-tokenizer decides which spellings are safe.
    """
    if typed is None:
        typed = DEFAULTS[algorithm]
    listed = typed.split(",") if isinstance(typed, str) else typed
    tokens = list(dict.fromkeys(filter(None, map(str.strip, listed))))
    for token in tokens:
        if not token.isascii() or not token.isprintable() or " " in token:
            raise TokstatError(
                f"--special-tokens: {token!r} must be ASCII without spaces. Put commas between the tokens: '<s>,</s>'."
            )
        # Unless the pre-tokenizer splits it, the trainer could learn the same spelling as an ordinary token.
        if len(blank.pre_tokenizer.pre_tokenize_str(token)) < 2 or token.startswith(("##", "<0x")):
            raise TokstatError(f"--special-tokens: {token} could be an ordinary token. Use a name in brackets: <name>.")
    by_spelling = {token.strip("<>[]|").lower(): token for token in reversed(tokens)}
    roles = {
        role: by_spelling[found[0]]
        for role, spellings in _SPELLINGS.items()
        if (found := [spelling for spelling in spellings if spelling in by_spelling])
    }
    if algorithm != "bpe" and "unk_token" not in roles:
        roles["unk_token"] = "[UNK]" if algorithm == "wordpiece" else "<unk>"
        tokens.append(roles["unk_token"])
        notice(f"{algorithm} needs an unknown token, so {roles['unk_token']} was added after your special tokens.")
    if "mask_token" in roles and {"bos_token", "eos_token"} <= roles.keys():  # an encoder in RoBERTa's style
        roles = {"cls_token": roles["bos_token"], "sep_token": roles["eos_token"], **roles}
    return SpecialTokens(tokens, roles)


def add_special_tokens(tokenizer: Tokenizer, special: SpecialTokens) -> None:
    """Register the tokens, and a template that puts CLS and SEP around every text, or else BOS before it."""
    tokenizer.add_special_tokens(special.tokens)
    bos, cls, sep = map(special.roles.get, ("bos_token", "cls_token", "sep_token"))
    if cls and sep:
        single, pair, used = f"{cls} $A {sep}", f"{cls} $A {sep} $B:1 {sep}:1", [cls, sep]
    elif bos:
        single, pair, used = f"{bos} $A", f"{bos} $A {bos}:1 $B:1", [bos]
    else:
        return
    ids = [(token, tokenizer.token_to_id(token)) for token in used]
    tokenizer.post_processor = processors.TemplateProcessing(single=single, pair=pair, special_tokens=ids)
