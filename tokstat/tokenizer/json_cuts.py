"""Proves, step by step, that a tokenizer.json's pipeline allows cuts. cuts.py says what a cut is."""

import json
from base64 import b64decode
from collections.abc import Callable
from functools import lru_cache

import tokenizers

from tokstat.tokenizer.base import Document
from tokstat.tokenizer.cuts import SIGNS, STRIP_SPACES, CutRule, bytes_in_rules
from tokstat.tokenizer.json_parts import new_document, steps
from tokstat.tokenizer.patterns import NoCutsError, can_match, read_pattern
from tokstat.tokenizer.pre_tokenizer import BUILT_IN_PATTERN

_BY_CHARACTER = ("BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "Nmt", "StripAccents")
"""These change one character, or one with its marks, at a time. They leave an edge as it is."""
_AT_THE_ENDS = ("Prepend", "Strip")
"""These change only the ends of a text, which stay its ends."""
_SPLIT_AT_SPACES = ("BertPreTokenizer", "Whitespace", "WhitespaceSplit")
_SPLIT_BY_CHARACTER = ("CharDelimiterSplit", "Digits", "Punctuation")


def with_pipeline(rule: CutRule, document: Document, edge: str) -> tuple[CutRule, str | None]:
    """Add all that comes before the model to the rule. Also return how the model sees the edge, such as `▁`.

    That is None if a pre-token ends at every cut, so that the model never sees both sides of one.
    """
    for step in steps(document.get("normalizer")):
        rule, edge = _with_normalizer(rule, edge, step)
    rule = _with_added_tokens(rule, document.get("added_tokens") or [])
    pre_tokenizer = list(steps(document.get("pre_tokenizer")))
    _check_added_spaces(pre_tokenizer)
    for index, step in enumerate(pre_tokenizer):
        rule, splits = _with_pre_tokenizer(rule, edge, step)
        if splits:  # the later steps, like the model, see one pre-token at a time
            return rule, None
        if step["type"] == "ByteLevel" and pre_tokenizer[index + 1 :]:
            raise NoCutsError("a step reads the text in ByteLevel's alphabet")
        if step["type"] == "Metaspace" and edge == " ":
            edge = step["replacement"]
    return rule, edge


def _with_normalizer(rule: CutRule, edge: str, step: Document) -> tuple[CutRule, str]:
    """Add a step to the rule, and return how the edge is written after it."""
    normalize = _normalizer(json.dumps(step))
    written = edge if step["type"] in _AT_THE_ENDS else normalize(edge)
    if step["type"] == "Replace":
        pattern = read_pattern(text := _pattern_of(step))
        # No match can hold a solid character, so none reaches across a cut.
        rule = rule.with_atoms(pattern.atoms)
        takes_edge = any(can_match(atom, edge) for atom in pattern.atoms)
        if text == STRIP_SPACES:
            written = edge
        elif pattern.can_be_empty or (takes_edge and step["content"] != written):
            raise NoCutsError("its normalizer can remove the edge")
    elif step["type"] == "Precompiled":
        # The library applies it to one grapheme at a time, and the edge starts one.
        if not edge.isascii() or edge.encode() in bytes_in_rules(b64decode(step["precompiled_charsmap"])):
            raise NoCutsError("its normalizer has a rule for the edge")
    elif step["type"] not in _BY_CHARACTER + _AT_THE_ENDS:
        raise NoCutsError(f"it has the normalizer {step['type']}")
    if written != edge and {written, edge} != {" ", "▁"}:
        raise NoCutsError(f"it writes {edge!r} as {written!r}")
    return rule.with_normalizer(normalize), written


@lru_cache(maxsize=16)
def _normalizer(step: str) -> Callable[[str], str]:
    document = new_document({"type": "BPE", "vocab": {}, "merges": []}, normalizer=json.loads(step))
    normalize: Callable[[str], str] = tokenizers.Tokenizer.from_str(json.dumps(document)).normalizer.normalize_str
    return normalize


def _pattern_of(step: Document) -> str:
    literal = step["pattern"].get("String")
    return str(step["pattern"]["Regex"]) if literal is None else "".join(f"\\x{{{ord(c):x}}}" for c in literal)


def _with_added_tokens(rule: CutRule, added: list[Document]) -> CutRule:
    """A special token is never cut out of ordinary text, but one with a space in it can hide another token."""
    matched = [token for token in added if not token.get("special") or " " in token["content"]]
    contents = {token["content"] for token in matched}
    for token in matched:
        content = token["content"]
        for normalize in rule.normalizers if token.get("normalized") else ():
            contents.add(content := normalize(content))
        if token.get("single_word") and content[:1] in (" ", "▁"):
            raise NoCutsError("an added token depends on the character before a space")
    return rule.with_added_tokens(contents)


def _check_added_spaces(pre_tokenizer: list[Document]) -> None:
    """Refuse steps after which it is unclear which of the tokens' spaces are the text's own."""
    for index, step in enumerate(pre_tokenizer):
        earlier = {one["type"] for one in pre_tokenizer[:index]} - set(_SPLIT_AT_SPACES)
        if step["type"] not in ("Metaspace", "ByteLevel"):
            continue
        adds_spaces = step.get("add_prefix_space", step.get("prepend_scheme", "always") == "always")
        if "ByteLevel" in earlier or (earlier and adds_spaces):
            raise NoCutsError("it adds spaces between pre-tokens that keep their own")


def _with_pre_tokenizer(rule: CutRule, edge: str, step: Document) -> tuple[CutRule, bool]:
    """Add a step to the rule, and say whether it splits the text at every cut."""
    kind = step["type"]
    if kind in _SPLIT_AT_SPACES and edge in " " + SIGNS:
        return rule, edge == " " or kind != "WhitespaceSplit"  # the other two also split off punctuation
    if kind == "Metaspace":
        return rule, step.get("split", True) and edge in (" ", step["replacement"])
    if kind == "ByteLevel":
        return rule.with_pattern(BUILT_IN_PATTERN, edge) if step.get("use_regex", True) else (rule, False)
    if kind == "Split":
        rule, matches = rule.with_pattern(_pattern_of(step), edge)
        return rule, matches and step["behavior"] in ("Isolated", "Removed")
    if kind in _SPLIT_BY_CHARACTER:
        return rule, False
    raise NoCutsError(f"it has the pre-tokenizer {kind}")
