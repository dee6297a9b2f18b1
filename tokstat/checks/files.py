"""Whether the tokenizer files in a model's folder agree with the one that was loaded."""

from dataclasses import dataclass

import numpy as np

from tokstat.checks.counting import differing_segments
from tokstat.checks.examples import first_difference, quoted, token, tokens_from
from tokstat.checks.findings import Finding
from tokstat.checks.listed_tokens import in_configs, is_renumbered, within_json
from tokstat.checks.plain_files import in_plain_file
from tokstat.checks.settings import other_prefix_space
from tokstat.corpus import Batch
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE
from tokstat.lists import counted, listed
from tokstat.measure.encoding import ask
from tokstat.store import sample_lines
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.loading import load_member
from tokstat.tokenizer.model_folder import (
    MODEL_SETTINGS,
    OTHER_TOKENIZERS,
    TOKENIZER_CONFIG,
    TOKENIZER_SETTINGS,
    TOKENIZERS,
    VOCABULARIES,
    ModelFolder,
)
from tokstat.tokenizer.tekken import disagreement
from tokstat.tokenizer.tokenizer_json import JsonTokenizer
from tokstat.tokenizer.vocabulary import Ids

_NO_PATTERN = r"[\s\S]"
"""Stands in where nothing says how a rank file splits text. Only its tokens are then compared."""
_TIES = 0.01
"""The share of test lines that SentencePiece and its conversion may cut differently: they break ties differently."""


@dataclass(frozen=True)
class _File:
    name: str
    tokenizer: Tokenizer


def _own_name(tokenizer: Tokenizer, model: ModelFolder) -> str | None:
    """The name of the file that was loaded. None if transformers built the tokenizer from several."""
    if not (path := tokenizer.source.path):
        return None
    return next((name for name, pinned in model.pinned.items() if pinned == path), path.name)


def files(tokenizer: Tokenizer, model: ModelFolder | None) -> Finding:
    own = _own_name(tokenizer, model) if model else None
    outcomes: dict[str, str | None] = {}
    itself = own or (tokenizer.source.path and tokenizer.source.path.name)
    if itself and isinstance(tokenizer, JsonTokenizer) and (fault := within_json(tokenizer)):
        outcomes[itself] = fault
    doubt = None
    if model:
        for name in model.names(*TOKENIZER_SETTINGS, *MODEL_SETTINGS):
            model.settings(name)  # raises if it is damaged
        outcomes |= _compare_all(tokenizer, own, model)
        if not outcomes.get(TOKENIZER_CONFIG) and (prefix := other_prefix_space(tokenizer, model)):
            doubt, is_certain = prefix
            outcomes[TOKENIZER_CONFIG] = doubt if is_certain else None
    if faults := {name: fault for name, fault in outcomes.items() if fault}:
        finding = f"{listed([*faults])} {'disagrees' if len(faults) == 1 else 'disagree'} with the rest"
        if [*faults] == [itself]:
            finding = f"{itself} contradicts itself"
        example = "; ".join(f"{name}: {fault}" for name, fault in faults.items())
        return Finding("files", "fail", finding, len(faults), len(outcomes), example)
    if doubt:
        return Finding("files", "note", f"{TOKENIZER_CONFIG} may disagree with the rest", 0, len(outcomes), doubt)
    if not outcomes:
        why = "no other file lists tokens" if model else "it was not loaded from a model's folder"
        return Finding("files", "skipped", why)
    verb = "agrees" if len(outcomes) == 1 else "agree"
    finding = f"{counted(len(outcomes), 'file')} {verb} with {own or 'the vocabulary'}"
    return Finding("files", "pass", finding, 0, len(outcomes))


def _compare_all(tokenizer: Tokenizer, own: str | None, model: ModelFolder) -> dict[str, str | None]:
    """Return each file that was compared, with how it disagrees, if it does."""
    outcomes: dict[str, str | None] = {}
    main = _File(own or "the vocabulary", tokenizer)
    as_json = tokenizer if own and isinstance(tokenizer, JsonTokenizer) else None
    for name in model.names(*TOKENIZERS, *OTHER_TOKENIZERS):
        if name == own:
            continue
        try:
            other = load_member(model, name, tokenizer.pattern or _NO_PATTERN)
        except TokstatError as error:
            outcomes[name] = f"it does not load. {error}"
            continue
        outcomes[name] = _other_tokens(main, _File(name, other))
        if isinstance(other, JsonTokenizer):
            as_json = as_json or other
            outcomes[name] = outcomes[name] or within_json(other)
    if as_json:
        for name, path in model.files(*VOCABULARIES).items():
            outcomes[name] = in_plain_file(as_json, model, name, path)
    return outcomes | in_configs(as_json or tokenizer, model)


def _other_tokens(main: _File, other: _File) -> str | None:
    """Compare two self-contained files: first their tokens, and then the ids that they give the sample's lines."""
    # Without added and special tokens, which a config may list or rename.
    ours, theirs = main.tokenizer.plain_pieces(), other.tokenizer.plain_pieces()
    shift = _shift(other, ours, theirs)
    pieces, other_pieces = main.tokenizer.vocabulary.pieces, other.tokenizer.vocabulary.pieces
    wrong = {id for id, piece in theirs.items() if _piece(pieces, id + shift) != piece}
    wrong |= {id - shift for id, piece in ours.items() if _piece(other_pieces, id - shift) != piece}
    wrong -= {id - shift for id in main.tokenizer.added_ids()} | set(other.tokenizer.added_ids())
    # A tokenizer.json with new tokens has fillers for the ids before them, which a rank file leaves as a gap.
    wrong -= {id for one in (main, other) if one.tokenizer.format == "ranks" for id in _special_ids(one.tokenizer)}
    if "tekken" in (main.tokenizer.format, other.tokenizer.format):  # its loader reads no added token from a config
        wrong |= set(range(*sorted([len(pieces), len(other_pieces)])))
    if differing := sorted(wrong):
        id = differing[0]
        return (
            f"at id {id} it has {token(other.tokenizer, id)}, and {main.name} has {token(main.tokenizer, id + shift)} "
            f"({counted(len(differing), 'id')} in all)"
        )
    return (None if shift else _other_special_ids(main, other)) or _other_cuts(main, other, shift)


def _special_ids(tokenizer: Tokenizer) -> list[int]:
    ids: list[int] = np.flatnonzero(tokenizer.vocabulary.special).tolist()
    return ids


def _piece(pieces: list[bytes], id: int) -> bytes | None:
    return pieces[id] if 0 <= id < len(pieces) else None


def _shift(other: _File, ours: dict[int, bytes], theirs: dict[int, bytes]) -> int:
    """Return by how much the model's ids exceed those of a SentencePiece file, where that can be by design."""
    if not is_renumbered(other.tokenizer) or not theirs:
        return 0
    id, piece = next(iter(theirs.items()))
    return next((own - id for own, own_piece in ours.items() if own_piece == piece), 0)


def _other_special_ids(main: _File, other: _File) -> str | None:
    if "ranks" in (main.tokenizer.format, other.tokenizer.format):  # the file names no special token
        return None
    ours, theirs = (
        {one.vocabulary.pieces[id]: id for id in _special_ids(one)} for one in (main.tokenizer, other.tokenizer)
    )
    for piece, id in theirs.items():
        if piece and ours.get(piece, id) != id:
            return f"{quoted(piece)} has id {id}, and {ours[piece]} in {main.name}"
    return None


def _other_cuts(main: _File, other: _File, shift: int) -> str | None:
    if other.tokenizer.pattern == _NO_PATTERN:
        return None
    texts = sample_lines()
    batch = Batch(UNKNOWN_LANGUAGE, texts, "the test lines")
    ours, theirs = (ask(one.tokenizer, one.tokenizer.ids, batch, range(len(texts))) for one in (main, other))
    is_unk = theirs.flat == other.tokenizer.vocabulary.unk_id
    shifted = Ids(np.where(is_unk, main.tokenizer.vocabulary.unk_id or 0, theirs.flat + shift), theirs.bounds)
    # An added token is matched before the model runs, and the other file leaves it to the configs.
    added = [*main.tokenizer.added_ids(), *other.tokenizer.added_ids()]
    added = [id for id in added if id not in (main.tokenizer.vocabulary.unk_id, other.tokenizer.vocabulary.unk_id)]
    differing = [
        line
        for line in np.flatnonzero(differing_segments(ours, shifted)).tolist()
        if not (np.isin(ours[line], added).any() or np.isin(theirs[line], added).any())
    ]
    has_ties = "sentencepiece" in (main.tokenizer.format, other.tokenizer.format)
    if len(differing) > (_TIES * len(texts) if has_ties else 0):
        line = differing[0]
        at = first_difference(ours[line].tolist(), shifted[line].tolist())
        return (
            f"it gives other ids on {len(differing):,} of {len(texts):,} test lines, such as "
            f"{tokens_from(other.tokenizer, theirs[line].tolist(), at)} for {main.name}'s "
            f"{tokens_from(main.tokenizer, ours[line].tolist(), at)}"
        )
    if "tekken" in (main.tokenizer.format, other.tokenizer.format):  # this also tries where the usual patterns differ
        return disagreement(main.tokenizer, other.tokenizer)
    return None
