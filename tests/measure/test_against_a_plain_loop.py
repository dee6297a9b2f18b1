"""The vectorized core equals a loop over tokens, words and characters that shares no code with it."""

import unicodedata
from collections import Counter, defaultdict
from functools import cache

import pytest
import regex
from fontTools import unicodedata as scripts
from hypothesis import given
from hypothesis import strategies as st
from icu4py.breakers import WordBreaker
from transformers import ByT5Tokenizer

import tokstat
from tokstat.characters import SCRIPTS
from tokstat.corpus import Batch
from tokstat.measure.counting import SCRIPT_FIELDS, count_by_script, count_tokens
from tokstat.measure.survey import Counting
from tokstat.tokenizer.hub import hub_file

FRAGMENTS = [
    *"the Māori don't ﬁne İ Привіт мiсто м’яч 12,5 ٣ e\u0301 \u0301 हिन्दी مرحبا 한국어".split(),  # noqa: SIM905
    *["漢字", "食べる", "コーヒー", "ภาษาไทย"],
    *"ភាសាខ្មែរ བོད་ཡིག ሰላም፡ዓለም 𠀀 😀 ❤️ 𓀀 ᚠᚢ « » ... - $ ▁ <s> [UNK] <|endoftext|> \u200b \x04 \ufffd".split(),  # noqa: SIM905
    *[" "] * 14,
    *["  ", "\t", "\n", "\u00a0", "\u3000"],
]
TEXTS = st.lists(
    st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=12).map("".join).filter(str.strip), min_size=1
)
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}፡]")
WORD = regex.compile(r"[\p{L}\p{N}](?:.*[\p{L}\p{N}])?\p{M}*")


def plain_words(text):
    found = []
    for run in regex.finditer(r"[^\s\x1c-\x1f]+", text):
        at = run.start()
        for piece in WordBreaker(run[0], "") if UNSPACED.search(run[0]) else [run[0]]:
            if word := WORD.search(piece):
                found.append((at + word.start(), at + word.end()))
            at += len(piece)
    return found


def plain_script(word):
    names = {scripts.script_name(scripts.script(c)) for c in word if regex.match(r"\p{L}", c)} - {"Common", "Inherited"}
    if names <= {"Han", "Katakana", "Hiragana"} or names == {"Han", "Hangul"}:
        return next((name for name in ("Han", "Katakana", "Hiragana") if name in names), "Common")
    return names.pop() if len(names) == 1 else "Mixed"


def plain_tokens(tokenizer, text):
    """Each token's id and the characters that it touches."""
    ids = tokenizer.ids([text]).tolist()[0]
    pieces = [tokenizer.vocabulary.pieces[id_] for id_ in ids]
    spelt = b" " * tokenizer.adds_space + text.encode()
    if tokenizer.keeps_spaces and b"".join(pieces) == spelt and tokenizer.vocabulary.unk_id not in ids:
        owner = [index for index, character in enumerate(text) for _ in character.encode()]
        tokens, at = [], -tokenizer.adds_space
        for id_, piece in zip(ids, pieces, strict=True):
            touched = owner[max(at, 0) : at + len(piece)]
            tokens.append((id_, touched[0], touched[-1] + 1) if touched else (id_, 0, 0))
            at += len(piece)
        return tokens
    spans = tokenizer.locate([text]).spans[0]
    return [
        (id_, start, start if piece.isspace() and text[start : start + 1].strip() else end)
        for id_, piece, (start, end) in zip(ids, pieces, spans, strict=True)
    ]


def plain_parts(text):
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return Counter(part for part in folded if not regex.match(r"[\s\x04\u200b\ufe0f]", part))


def plain_lost(tokenizer, text, tokens):
    """What the model does not know, and each character with a part that the tokens no longer have to give."""
    vocabulary = tokenizer.vocabulary
    lost = {index for id_, a, b in tokens if id_ == vocabulary.unk_id for index in range(a, b)}
    if tokenizer.name == "smollm2":  # it has no UNK, and no token for this byte
        lost |= {index for index, character in enumerate(text) if character == "\x04"}
    spelt = b"".join(vocabulary.pieces[id_] for id_, _, _ in tokens if id_ != vocabulary.unk_id)
    left = plain_parts(spelt.decode(errors="ignore"))
    for index, character in enumerate(text):
        if index not in lost:
            lost |= {index} if plain_parts(character) - left else set()
            left -= plain_parts(character)
    return lost


def is_partial(piece):
    return piece.decode(errors="ignore").encode() != piece


def plain_counts(tokenizer, texts):
    counts = defaultdict(Counter)
    for text in texts:
        words, tokens = plain_words(text), plain_tokens(tokenizer, text)
        script_at = ["Common"] * len(text)
        for start, end in words:
            script = plain_script(text[start:end])
            script_at[start:end] = [script] * (end - start)
            counts[script]["words"] += 1
            counts[script]["split_words"] += sum(max(a, start) < min(b, end) for _, a, b in tokens) > 1
        for id_, a, b in tokens:
            piece = tokenizer.vocabulary.pieces[id_]
            mine = [start for start, end in words if (start < b and a < end) or (piece.isspace() and start == b)]
            row = counts[script_at[mine[0]] if mine else "Common"]
            row.update(tokens=1, unk_tokens=id_ == tokenizer.vocabulary.unk_id, partial_tokens=is_partial(piece))
        missing = plain_lost(tokenizer, text, tokens)
        for index, character in enumerate(text):
            lost = not character.isspace() and index in missing
            counts[script_at[index]].update(characters=1, visible=not character.isspace(), lost_characters=lost)
    return {script: +row for script, row in counts.items()}


@cache
def other_tokenizer(name):
    if name == "byt5":
        return tokstat.load_tokenizer(ByT5Tokenizer())
    if name == "sentencepiece unigram":
        return tokstat.load_tokenizer(hub_file("google-t5/t5-small", "spiece.model"))
    return tokstat.load_tokenizer("google-bert/bert-base-uncased")


ALIASES = ["gemma", "mistral", "llama3", "tekken", "gpt2", "smollm2", "xlm-r", "t5", "mbert"]


@pytest.mark.parametrize("name", [*ALIASES, "byt5", "sentencepiece unigram", "uncased"])
@given(texts=TEXTS, size=st.integers(1, 8))
def test_counts_equal_a_plain_loop_for_any_batch_size(name, load, texts, size):
    tokenizer = load(name) if name in ALIASES else other_tokenizer(name)
    batches = [Batch("und", texts[start : start + size]) for start in range(0, len(texts), size)]
    expected = plain_counts(tokenizer, texts)

    table = Counting([tokenizer], count_by_script, "unicode")(batches, {})["und"].by_tokenizer[tokenizer.name]
    found = {
        script: +Counter(dict(zip(SCRIPT_FIELDS, row, strict=True)))
        for script, row in zip(SCRIPTS, table.T.tolist(), strict=True)
    }
    assert {script: row for script, row in found.items() if row} == expected

    whole = Counting([tokenizer], count_tokens, "unicode")(batches, {})["und"]
    totals = vars(whole.text) | vars(whole.by_tokenizer[tokenizer.name])
    assert +Counter({field: totals[field] for field in SCRIPT_FIELDS}) == sum(expected.values(), Counter())
    assert whole.text == Counting([], count_tokens, "unicode")([Batch("und", texts)], {})["und"].text


@given(texts=TEXTS, form=st.sampled_from(["NFC", "NFD"]))
def test_whitespace_words_are_those_of_str_split(texts, form):
    texts = [unicodedata.normalize(form, text) for text in texts]
    counted = Counting([], count_tokens, "whitespace")([Batch("und", texts)], {})["und"].text
    assert counted.words == sum(len(text.split()) for text in texts)
    assert (counted.characters, counted.bytes) == (len("".join(texts)), len("".join(texts).encode()))
