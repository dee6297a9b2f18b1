"""Replacing a model's tokenizer with another."""

from dataclasses import replace
from pathlib import Path

from tokstat.errors import require_extra
from tokstat.export.adoption import Adoption, adopt
from tokstat.export.carrying import other_vocabulary
from tokstat.export.gguf import assess, probe_hash
from tokstat.export.renumbered_files import cuts_alike, write_renumbered
from tokstat.export.renumbering import check_renumberable, follow_ids, with_every_id
from tokstat.export.source import NewVocabulary
from tokstat.export.token_counts import count_tokens
from tokstat.export.tokenizer import WrittenTokenizer, open_base
from tokstat.extend.auto_tokenizer import auto_encoder
from tokstat.extend.conventions import Conventions, read_conventions
from tokstat.extend.conversion import adds_space_after_special_tokens, convert
from tokstat.extend.verify import probe_texts
from tokstat.lists import abridged
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.model_folder import ModelFolder
from tokstat.tokenizer.roles import roles_in
from tokstat.tokenizer.tokenizer_json import JsonTokenizer


def _for_chats(tokenizer: JsonTokenizer, conventions: Conventions) -> tuple[JsonTokenizer, list[str]]:
    """Keep a tokenizer of SentencePiece's kind from putting spaces into a chat template. Return it and any note."""
    if adds_space_after_special_tokens(tokenizer):
        tokenizer = convert(tokenizer, replace(conventions, observed={}, config=conventions.config | {"legacy": False}))
    if not adds_space_after_special_tokens(tokenizer):
        return tokenizer, []
    return tokenizer, [
        "The tokenizer puts a space after each special token, so chats have spaces that the base's lack."
    ]


def _notes(adoption: Adoption, source: NewVocabulary) -> list[str]:
    notes = []
    if source.is_trimmed and adoption.rows.pieces:
        notes.append("The tokenizer was trimmed from another vocabulary than this model's. Is --model the right one?")
    if adoption.renamed:
        pairs = ", ".join(f"{old} is now {new}" for old, new in adoption.renamed.items())
        notes.append(f"Special tokens were matched by role, and have the model's names: {pairs}.")
    if adoption.appended:
        notes.append(f"The model's own tokens were added at the end: {abridged(adoption.appended)}.")
    if swapped := [str(id) for id, old in enumerate(adoption.order) if id != old]:
        notes.append(
            f"Ids {' and '.join(swapped)} were swapped, so that the pad token keeps the model's id. Encode text with "
            "the checkpoint's tokenizer."
        )
    return notes


def _moved_roles(base: Tokenizer, conventions: Conventions, adoption: Adoption) -> dict[str, int]:
    roles = roles_in(conventions.config)
    ids = {role: base.token_id(roles[role]) for role in ("bos_token", "eos_token", "pad_token") if role in roles}
    new = {role: adoption.moved[id] for role, id in ids.items() if id is not None and id in adoption.moved}
    return {f"{role}_id": id for role, id in new.items() if id != ids[role]}


def replace_tokenizer(given: Tokenizer, source: NewVocabulary, model: ModelFolder, folder: Path) -> WrittenTokenizer:
    """Write `given` with the model's special tokens and settings into `folder`, which holds the model's configs."""
    require_extra("transformers", "Exporting a whole tokenizer", "transformers")
    check_renumberable(given)
    with auto_encoder() as auto:
        _, own, conventions = open_base(model, auto, check_renumberable)
        base = with_every_id(convert(own, conventions), conventions)
        its_conventions = read_conventions(given, auto)
        new = with_every_id(convert(given, its_conventions), its_conventions)
        notes: list[str] = []
        if conventions.observed.get("chat_template") and not adds_space_after_special_tokens(base):
            new, notes = _for_chats(new, its_conventions)
        adoption = adopt(new, roles_in(its_conventions.config), base, conventions)
        if source.tuned and source.tuned_map and source.tuned_map.base_fingerprint != adoption.rows.base_fingerprint:
            raise other_vocabulary(source.tuned, model)
        texts, places = probe_texts(None, new), {old: id for id, old in enumerate(adoption.order)}
        expected = [
            (text, [places[id] for id in ids]) for text, ids in zip(texts, new.ids(texts).tolist(), strict=True)
        ]
        follow_ids(folder, model, adoption.moved, adoption.rows.base_size, _moved_roles(base, conventions, adoption))
        write_renumbered(adoption.tokenizer, base, conventions, adoption.moved, folder, auto, expected)
        known_hash = probe_hash(new, its_conventions) if source.is_published else None
        if has_bases_pattern := cuts_alike(new, base):
            known_hash = probe_hash(base, conventions)
        own_hash = probe_hash(adoption.tokenizer, conventions)
        gguf = assess(adoption.tokenizer, own_hash, known_hash, folder, auto)
    return WrittenTokenizer(
        change=adoption.rows,
        size=len(adoption.order),
        last_token=own.vocabulary.last_token,
        token_counts=count_tokens(source.languages, base, adoption.tokenizer),
        probe_hash=own_hash,
        gguf=gguf,
        has_bases_pattern=has_bases_pattern,
        notes=[*notes, *_notes(adoption, source)],
    )
