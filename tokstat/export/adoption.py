"""Fitting any tokenizer to a model: which tokens keep their rows, and how the base spells the others."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokstat.export.renumbering import Moved, framed_like, renumber
from tokstat.export.row_map import RowMap
from tokstat.extend.conventions import Conventions
from tokstat.extend.plan import fingerprint
from tokstat.progress import progress
from tokstat.tokenizer.base import Document
from tokstat.tokenizer.configs import text_config
from tokstat.tokenizer.json_parts import names_in
from tokstat.tokenizer.model_folder import TEMPLATES
from tokstat.tokenizer.roles import roles_in
from tokstat.tokenizer.tokenizer_json import JsonTokenizer

# A token with several roles is matched by the first of them.
_ROLES = ("eos_token", "bos_token", "pad_token", "unk_token", "sep_token", "cls_token", "mask_token")
_STRAY_BYTE = re.compile("([\udc80-\udcff])")


@dataclass(frozen=True)
class Adoption:
    """The new tokenizer as the model will have it: with the model's special tokens and framing."""

    tokenizer: JsonTokenizer
    rows: RowMap
    moved: Moved
    """From the base's ids."""
    order: list[int]
    """For each id, the id that the token had in the new tokenizer, or would have had as an appended token."""
    renamed: dict[str, str]
    """The special tokens that took the name of the base's token with their role."""
    appended: list[str]


@dataclass(frozen=True)
class _Tokens:
    """A tokenizer that has a token in its model for every id, and the lookups that matching needs."""

    tokenizer: JsonTokenizer

    @cached_property
    def names(self) -> dict[int, str]:
        return names_in(self.tokenizer.document["model"])

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: id for id, name in self.names.items()}

    @cached_property
    def added(self) -> dict[int, Document]:
        return {token["id"]: token for token in self.tokenizer.document["added_tokens"]}

    @cached_property
    def special(self) -> list[bool]:
        return list(self.tokenizer.vocabulary.special.tolist())

    @cached_property
    def texts(self) -> dict[int, bytes]:
        """The ordinary tokens' text. A WordPiece token that starts a word has a space before it, as in other kinds."""
        tokenizer, pieces = self.tokenizer, self.tokenizer.vocabulary.pieces
        ordinary = (id for id, special in enumerate(self.special) if not special)
        if tokenizer.algorithm != "wordpiece":
            return {id: pieces[id] for id in ordinary}
        return {id: pieces[id] if tokenizer.continues_word(id) else b" " + pieces[id] for id in ordinary}

    @cached_property
    def by_text(self) -> dict[bytes, int]:
        """A character's own token comes before the fallback byte with the same text."""
        is_byte = self.tokenizer.byte_tokens().tolist()
        return {self.texts[id]: id for id in sorted(self.texts, key=lambda id: not is_byte[id])}

    @property
    def spelling(self) -> object:
        """How its names write text, as a value to compare."""
        return self.tokenizer.byte_level, self.tokenizer.space, self.tokenizer.algorithm == "wordpiece"

    def spell(self, text: bytes) -> tuple[int, ...]:
        """Return the ids for a token's text. Bytes that it has no token for are left out."""
        if self.tokenizer.byte_level:
            return tuple(self.tokenizer.encode_pieces([text])[0])
        ids: list[int] = []
        for part in filter(None, _STRAY_BYTE.split(text.decode(errors="surrogateescape"))):
            if not _STRAY_BYTE.match(part):
                ids += self._spell_characters(part)
            elif (id := self.by_text.get(part.encode(errors="surrogateescape"))) is not None:
                ids.append(id)
        return tuple(ids)

    def _spell_characters(self, text: str) -> list[int]:
        tokenizer = self.tokenizer
        piece = text
        if tokenizer.algorithm == "wordpiece":
            piece = text[1:] if text.startswith(" ") else f"##{text}"
        (ids,) = tokenizer.encode_pieces([piece.encode()])
        # The model alone may not know text that the normalizer would have changed, such as capitals.
        return ids if ids and tokenizer.vocabulary.unk_id not in ids else tokenizer.ids([text]).tolist()[0]


def _needed(base: _Tokens, new: _Tokens, conventions: Conventions) -> list[int]:
    """The base's special tokens, and those of its other added tokens that its configs or chat templates use."""
    assert conventions.model
    files = conventions.model.files(*TEMPLATES, "chat_template.json").values()
    templates = str(conventions.config.get("chat_template")) + "".join(str(path.read_bytes()) for path in files)
    configured = conventions.model.reserved_ids()
    shared = {token["content"] for token in new.added.values()}

    def is_needed(id: int, name: str) -> bool:
        return base.special[id] or id in configured or name in shared or (bool(name.strip()) and name in templates)

    return [id for id, token in base.added.items() if is_needed(id, token["content"])]


def _match_added(base: _Tokens, new: _Tokens, conventions: Conventions, roles: Mapping[str, str]) -> dict[int, int]:
    """Return the base's id for each id that takes one of its added tokens: by name, else by role, else appended."""
    needed = _needed(base, new, conventions)
    matched = {new.ids[base.names[id]]: id for id in needed if base.special[id] and base.names[id] in new.ids}
    base_roles = roles_in(conventions.config)
    for role in _ROLES:
        theirs, ours = base.ids.get(base_roles.get(role, "")), new.ids.get(roles.get(role, ""))
        if theirs in needed and ours is not None and new.special[ours] and theirs not in matched.values():
            matched.setdefault(ours, theirs)
    size, done = len(new.names), set(matched.values())
    for id in (id for id in needed if id not in done):
        ours = new.ids.get(base.names[id])
        if ours is None or ours in matched:
            ours, size = size, size + 1
        matched[ours] = id
    return matched


def _order(size: int, matched: Mapping[int, int], base: _Tokens, conventions: Conventions) -> list[int]:
    """Keep the new tokenizer's ids, except that a pad token of its own gets the base's id, by a swap.

    RoBERTa, NLLB and their kin count positions from the pad id. They have more positions than that id.
    """
    assert conventions.model
    config, roles, order = text_config(conventions.model.config), roles_in(conventions.config), list(range(size))
    pad: Any = config.get("pad_token_id", base.ids.get(roles.get("pad_token", "")))
    ours = next((ours for ours, theirs in matched.items() if theirs == pad), None)
    if ours is None or base.names[pad] in (roles.get("bos_token"), roles.get("eos_token")):
        return order
    if pad < min(size, config.get("max_position_embeddings") or size):
        order[pad], order[ours] = ours, pad
    return order


def adopt(
    tokenizer: JsonTokenizer, roles: Mapping[str, str], base_tokenizer: JsonTokenizer, conventions: Conventions
) -> Adoption:
    """Fit `tokenizer`, whose special tokens have `roles`, to a model. Both tokenizers come from `with_every_id`."""
    base, new = _Tokens(base_tokenizer), _Tokens(tokenizer)
    matched = _match_added(base, new, conventions, roles)
    order = _order(len(new.names.keys() | matched.keys()), matched, base, conventions)
    by_name = base.ids if base.spelling == new.spelling else {}

    def source(id: int) -> int | tuple[int, ...]:
        if id in matched:
            return matched[id]
        same = by_name.get(new.names[id])
        if same is not None and base.special[same] == new.special[id]:
            return same
        if new.special[id]:
            return ()
        return base.by_text[text] if (text := new.texts[id]) in base.by_text else base.spell(text)

    sources = []
    with progress("Matching the tokens", len(order), "token") as advance:
        for id in order:
            sources.append(source(id))
            advance(1)
    places = sorted(enumerate(order), key=lambda pair: pair[1] in matched)  # of two with one row, the matched one wins
    moved = {theirs: ours for ours, _ in places if isinstance(theirs := sources[ours], int)}
    declared = {ours: base.added[theirs] for ours, theirs in matched.items()}
    mask = roles_in(conventions.config).get("mask_token")
    if tokenizer.keeps_spaces and not base_tokenizer.keeps_spaces:  # a masked token now includes the space before it
        declared |= {id: token | {"lstrip": True} for id, token in declared.items() if token["content"] == mask}
    document = renumber(tokenizer.document, order, declared)
    adopted = JsonTokenizer(tokenizer.source, framed_like(document, base_tokenizer.document, moved))
    rows = RowMap(tuple(sources), fingerprint(adopted), fingerprint(base_tokenizer), len(base.names))
    names = {new.names[ours]: base.names[theirs] for ours, theirs in matched.items() if ours in new.names}
    appended = [base.names[theirs] for ours, theirs in matched.items() if ours not in new.names]
    return Adoption(adopted, rows, moved, order, {old: name for old, name in names.items() if old != name}, appended)
