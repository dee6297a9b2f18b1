"""The four algorithms of GGUF vocabularies, each set up to encode as llama.cpp does.

A model here sees only the text between user-defined tokens. It may have ids past the file's: those are placeholders,
for bytes that the file has no token for.
"""

import re
import unicodedata
from collections.abc import Container, Iterator, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import regex
import tokenizers
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

from tokstat.tokenizer.base import Located, Source, Span, Tokenizer
from tokstat.tokenizer.cuts import CutRule
from tokstat.tokenizer.gguf_rules import PreTokenizer, as_in_llama_cpp, newer_characters
from tokstat.tokenizer.gguf_settings import NORMAL, NOT_UTF8, UNUSED, USER_DEFINED, Settings
from tokstat.tokenizer.json_parts import BYTE_LEVEL, BYTE_PIECES, new_document, pre_tokenizer_steps
from tokstat.tokenizer.sentencepiece import SentencePieceTokenizer, model_proto
from tokstat.tokenizer.tokenizer_json import JsonTokenizer
from tokstat.tokenizer.vocabulary import Ids, Vocabulary

_UNK_PENALTY = 10


def build_model(source: Source, settings: Settings) -> Tokenizer:
    if pre_tokenizer := settings.pre_tokenizer:
        return _bpe(source, settings, pre_tokenizer)
    if settings.model == "llama":
        return _sentencepiece(source, settings)
    return _WordPiece(source, settings) if settings.model == "bert" else _Unigram(source, settings)


def _unmatchable(id: int) -> str:
    """Make a name that no text is encoded to. Every model rewrites spaces before it looks anything up."""
    return f" unmatchable {id}"


def _names(settings: Settings) -> list[str]:
    return [_unmatchable(id) if NOT_UTF8.search(token) else token for id, token in enumerate(settings.tokens)]


def _bpe(source: Source, settings: Settings, rule: PreTokenizer) -> JsonTokenizer:
    vocab = {name: id for id, name in enumerate(_names(settings))}
    # Of two equal merges llama.cpp keeps the first, and the library would keep the last.
    merges = [merge.split(" ") for merge in dict.fromkeys(settings.merges)]
    for pair in merges:
        if len(pair) != 2 or pair[0] not in vocab or pair[1] not in vocab or pair[0] + pair[1] not in vocab:
            raise ValueError(f"its merge {' '.join(pair)[:80]!r} does not join two of its tokens into a third")
    for name in BYTE_LEVEL.values() if rule.byte_level else BYTE_PIECES:
        vocab.setdefault(name, len(vocab))
    model = {"type": "BPE", "ignore_merges": rule.looks_up_words, "byte_fallback": not rule.byte_level}
    document = new_document(
        model | {"vocab": vocab, "merges": merges},
        normalizer=None if rule.byte_level else {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        pre_tokenizer=pre_tokenizer_steps(list(map(as_in_llama_cpp, rule.patterns)), rule.byte_level),
    )
    return JsonTokenizer(source, document)


def _sentencepiece(source: Source, settings: Settings) -> SentencePieceTokenizer:
    """llama.cpp merges into a token of any type. SentencePiece does the same for those that it is told are normal."""
    proto, names = model_proto()(), _names(settings)
    kind, known, fallback = proto.SentencePiece, set(names), set(BYTE_PIECES)
    for name, score, stated in zip(names, settings.scores.tolist(), settings.types.tolist(), strict=True):
        is_cut_out = name in settings.user_tokens and "▁" not in name
        can_merge = not is_cut_out and (stated == NORMAL or _can_be_built(name, known))
        as_kind = kind.BYTE if name in fallback else kind.NORMAL if can_merge else kind.CONTROL
        proto.pieces.add(piece=name, score=score, type=as_kind)
    for name in sorted(fallback - known):
        proto.pieces.add(piece=name, type=kind.BYTE)
    proto.pieces.add(piece=_unmatchable(len(proto.pieces)), type=kind.UNKNOWN)
    proto.trainer_spec.model_type, proto.trainer_spec.byte_fallback = proto.trainer_spec.BPE, True
    proto.normalizer_spec.add_dummy_prefix, proto.normalizer_spec.remove_extra_whitespaces = settings.adds_space, False
    return SentencePieceTokenizer(source, proto.SerializeToString())


def _can_be_built(name: str, known: Container[str]) -> bool:
    halves = ((name[:cut], name[cut:]) for cut in range(1, len(name)))
    return len(name) == 1 or any(all(len(half) == 1 or half in known for half in pair) for pair in halves)


class _Unigram(Tokenizer):
    """SentencePiece normalizes, and tokenizers finds the best path: like llama.cpp, it adds scores in float64."""

    format, algorithm = "gguf", "unigram"

    def __init__(self, source: Source, settings: Settings) -> None:
        super().__init__(source)
        self._settings, self.adds_space = settings, settings.adds_space or settings.joins_spaces
        types, names = settings.types, _names(settings)
        # The library lets the lowest score set what UNK costs, where llama.cpp looks only at normal tokens. So the
        # others are left out if text cannot produce them, as with padding that scores less than a run of UNKs.
        lowest, lengths = settings.scores[types == NORMAL].min(), np.array(list(map(len, names)))
        can_win = settings.scores >= lengths * (lowest - _UNK_PENALTY)
        matchable = np.isin(types, [NORMAL, USER_DEFINED]) | ((types == UNUSED) & can_win)
        scores = np.where(types == USER_DEFINED, 0, np.where(matchable, settings.scores, lowest))
        hidden = [name if matchable[id] else _unmatchable(id) for id, name in enumerate(names)]
        model = tokenizers.models.Unigram(list(zip(hidden, scores.tolist(), strict=True)), settings.unk_id)
        self._backend = tokenizers.Tokenizer(model)
        self._normalizer = _normalizer(settings.charsmap, [names[id] for id in np.flatnonzero(types == USER_DEFINED)])

    def _read_vocabulary(self) -> Vocabulary:
        pieces = [name.replace("▁", " ").encode() for name in _names(self._settings)]
        return Vocabulary(pieces, np.zeros(len(pieces), np.bool_), self._settings.unk_id)

    def normalize(self, text: str) -> str:
        return self._with_marked_spaces(self._normalizer.normalize(text))

    def _with_marked_spaces(self, text: str) -> str:
        if self._settings.joins_spaces:
            return "".join(f"▁{word}" for word in text.split(" ") if word)
        return (f" {text}" if self.adds_space and text.strip(" ") else text).replace(" ", "▁")

    def ids(self, texts: Sequence[str]) -> Ids:
        return Ids.of([found.ids for found in self._backend.encode_batch_fast(list(map(self.normalize, texts)))])

    def locate(self, texts: Sequence[str]) -> Located:
        rows, spans = [], []
        for text in texts:
            plain, origins = self._normalizer.normalize(text, with_offsets=True)
            marked = self._with_marked_spaces(plain)
            # Each character of `marked` comes from the span of `plain` that is listed for it.
            if self._settings.joins_spaces:
                sources = [span for word in re.finditer("[^ ]+", plain) for span in _with_space(*word.span())]
            else:
                sources = [(0, 0)] * (len(marked) - len(plain)) + list(pairwise(range(len(plain) + 1)))
            found = self._backend.encode(marked)
            rows.append(found.ids)
            spans.append([_in_text(sources[start][0], sources[end - 1][1], origins) for start, end in found.offsets])
        return Located(Ids.of(rows), spans)

    def encode_pieces(self, pieces: Sequence[bytes]) -> list[list[int]]:
        return [self._backend.encode(piece.decode().replace(" ", "▁")).ids for piece in pieces]


def _with_space(start: int, end: int) -> Iterator[Span]:
    yield max(start - 1, 0), start
    yield from pairwise(range(start, end + 1))


def _in_text(start: int, end: int, origins: Sequence[int]) -> Span:
    """Map a span of normalized text back. Characters that came from one character of the text all cover it."""
    while start < end < len(origins) - 1 and origins[end] == origins[end - 1]:
        end += 1
    return origins[start], origins[end]


def _normalizer(charsmap: bytes, user_defined: Sequence[str]) -> Any:
    """Build a SentencePiece model that only applies `charsmap`. llama.cpp exempts any start of a user-defined token."""
    proto = model_proto()()
    proto.pieces.add(piece=_unmatchable(0), type=proto.SentencePiece.UNKNOWN)
    proto.pieces.add(piece=_unmatchable(1))
    for start in sorted({name[:end] for name in user_defined for end in range(1, len(name) + 1)}):
        proto.pieces.add(piece=start, type=proto.SentencePiece.USER_DEFINED)
    spec = proto.normalizer_spec
    spec.precompiled_charsmap = charsmap
    spec.add_dummy_prefix = spec.remove_extra_whitespaces = spec.escape_whitespaces = False
    return SentencePieceProcessor(model_proto=proto.SerializeToString())


_DELETED = regex.compile(r"[\p{Cc}\p{Cf}\p{Co}\ufffd]")
_PUNCTUATION = regex.compile(r"[\p{P}$+<=>^`|~]")
_HAN = regex.compile(
    r"[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    r"\U00020000-\U0002a6df\U0002a700-\U0002b81f\U0002b920-\U0002ceaf\U0002f800-\U0002fa1f]"
)


@cache
def _for_wordpiece(character: str) -> str:
    """Normalize a character: to nothing, a space, one character, or one between spaces if it is a word by itself."""
    if any(ord(character) in span for span in newer_characters()):
        return f" {character} " if _HAN.match(character) else character
    base = unicodedata.normalize("NFD", character)[0]  # llama.cpp keeps only this much, also of a Korean syllable
    if regex.match(r"\p{White_Space}", base):
        return " "
    if _DELETED.match(base):
        return ""
    return f" {base} " if _PUNCTUATION.match(base) or _HAN.match(base) else base.lower()


class _WordPiece(Tokenizer):
    """The longest match from each place in a word. A token that starts a word is written with `▁`."""

    format, algorithm, keeps_spaces = "gguf", "wordpiece", False

    def __init__(self, source: Source, settings: Settings) -> None:
        super().__init__(source)
        self._names, self._unk_id = _names(settings), int(settings.unk_id or 0)
        self._ids = {name: id for id, name in enumerate(self._names)}

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self._names))

    def _read_vocabulary(self) -> Vocabulary:
        pieces = [(name.removeprefix("▁") or name).encode() for name in self._names]
        return Vocabulary(pieces, np.zeros(len(pieces), np.bool_), self._unk_id)

    def continues_word(self, id: int) -> bool:
        return not self._names[id].startswith("▁")

    def normalize(self, text: str) -> str:
        return "".join(map(_for_wordpiece, text))

    def _prove_cuts(self, rule: CutRule, edge: str) -> CutRule:
        return rule  # it changes one character at a time, and splits at every space and punctuation mark

    def _match(self, word: str) -> list[tuple[int, int]]:
        """Return each token's id, and where in the word it ends."""
        found, marked, start = [], f"▁{word}", 0
        while start < len(marked):
            ends = range(min(len(marked), start + self._longest), start, -1)
            if (end := next((end for end in ends if marked[start:end] in self._ids), None)) is None:
                return [(self._unk_id, len(word))]
            found.append((self._ids[marked[start:end]], end - 1))
            start = end
        return found

    def _words(self, text: str) -> list[str]:
        return [word for word in self.normalize(text).split(" ") if word]

    def ids(self, texts: Sequence[str]) -> Ids:
        return self._pretokenize(texts)[0]

    def _pretokenize(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        match = cache(self._match)
        rows = [list(map(match, self._words(text))) for text in texts]
        starts = np.array([not at for row in rows for word in row for at in range(len(word))], np.bool_)
        return Ids.of([[id for word in row for id, _ in word] for row in rows]), starts

    def count_pretokens(self, texts: Sequence[str]) -> list[int]:
        return [len(self._words(text)) for text in texts]

    def locate(self, texts: Sequence[str]) -> Located:
        match = cache(self._match)
        rows: list[list[int]] = [[] for _ in texts]
        spans: list[list[Span]] = [[] for _ in texts]
        for text, row, row_spans in zip(texts, rows, spans, strict=True):
            parts = list(map(_for_wordpiece, text))
            origins = [at for at, part in enumerate(parts) for _ in part]
            for word in re.finditer("[^ ]+", "".join(parts)):
                start = word.start()
                for id, length in match(word[0]):
                    end = word.start() + length
                    row.append(id)
                    row_spans.append((origins[start], origins[end - 1] + 1 if end > start else origins[start]))
                    start = end
        return Located(Ids.of(rows), spans)
