"""Special tokens: their roles, read from their spellings, and how they frame a text."""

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
# In order of preference, without brackets, bars or case.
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
class Special:
    tokens: list[str]
    """In the order of their ids, from 0."""
    roles: dict[str, str]
    """Under transformers' names: `{"bos_token": "<s>"}`."""


def choose_special(typed: str | Sequence[str] | None, algorithm: str, blank: Tokenizer) -> Special:
    """`blank` is the untrained tokenizer, whose pipeline the tokens must suit."""
    listed = DEFAULTS[algorithm] if typed is None else typed.split(",") if isinstance(typed, str) else typed
    tokens = list(dict.fromkeys(filter(None, map(str.strip, listed))))
    for token in tokens:
        if not token.isascii() or not token.isprintable() or " " in token:
            raise TokstatError(
                f"--special-tokens: {token!r} must be ASCII without spaces. Put commas between the tokens: '<s>,</s>'."
            )
        # Only a spelling that the pre-tokenizer cuts can never be learned as an ordinary token too.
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
        notice(f"{algorithm} needs an unknown token, so {roles['unk_token']} follows your special tokens.")
    if "mask_token" in roles and {"bos_token", "eos_token"} <= roles.keys():  # an encoder in RoBERTa's style
        roles = {"cls_token": roles["bos_token"], "sep_token": roles["eos_token"], **roles}
    return Special(tokens, roles)


def add_special(tokenizer: Tokenizer, special: Special) -> None:
    """An encoder's text is framed on both sides, and a decoder's opens with BOS."""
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
