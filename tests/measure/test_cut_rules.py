"""A tokenizer is cut at spaces only where that cannot change its tokens."""

import random
from base64 import b64decode
from functools import partial

import pytest
import regex
import sentencepiece
import tiktoken
import tokenizers
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, models, normalizers, pre_tokenizers, trainers

import tokstat
from tokstat.measure.chunk_encoder import ChunkEncoder
from tokstat.tokenizer import catalog
from tokstat.tokenizer.cuts import bytes_in_rules
from tokstat.tokenizer.patterns import NoCutsError, can_match, read_pattern
from tokstat.tokenizer.sentencepiece import model_proto

Replace, Split, Metaspace = normalizers.Replace, pre_tokenizers.Split, pre_tokenizers.Metaspace
NORMALIZERS = [
    *(getattr(normalizers, name)() for name in ("NFC", "NFD", "NFKC", "Lowercase", "StripAccents", "Nmt", "Strip")),
    *[normalizers.BertNormalizer(), normalizers.Prepend("▁")],
    *(
        Replace(old, new)
        for old, new in [(" ", "▁"), ("“", "'"), ("the", ""), (" .", "."), (" ", ""), ("e ", "e"), ("t,", "t")]
    ),
    *(Replace(Regex(old), new) for old, new in [(" {2,}", " "), (r"\s+", " "), ("t$", "7"), ("(?<=7 )a", "A")]),
]
PRE_TOKENIZERS = [
    *(getattr(pre_tokenizers, name)() for name in ("Whitespace", "WhitespaceSplit", "BertPreTokenizer", "Digits")),
    *[Metaspace(), Metaspace(prepend_scheme="first", split=False), Metaspace(prepend_scheme="never", split=False)],
    *(pre_tokenizers.ByteLevel(add_prefix_space=add, use_regex=split) for add, split in [(True, True), (False, True)]),
    *[pre_tokenizers.ByteLevel(use_regex=False), pre_tokenizers.UnicodeScripts(), pre_tokenizers.FixedLength(3)],
    *[pre_tokenizers.Punctuation("merged_with_next"), pre_tokenizers.CharDelimiterSplit(" ")],
    *(Split(" ", behavior) for behavior in ("merged_with_previous", "merged_with_next", "removed", "isolated")),
    *(
        Split(Regex(text), "isolated")
        for text in (r"[b-z]+ ?", r"[e.](?= )", r"[t-z]+,", r"\w+ ?", catalog.by_alias("qwen").pattern)
    ),
]
MODELS = [
    (partial(models.BPE, unk_token="<unk>", fuse_unk=True), trainers.BpeTrainer),
    (partial(models.BPE, unk_token="<unk>"), trainers.BpeTrainer),
    (models.BPE, trainers.BpeTrainer),
    (partial(models.BPE, unk_token="<unk>", ignore_merges=True), trainers.BpeTrainer),
    (models.Unigram, partial(trainers.UnigramTrainer, unk_token="<unk>")),
    (partial(models.WordPiece, unk_token="<unk>"), trainers.WordPieceTrainer),
]
ADDED = [
    *[[], [], ["<table>"], [". 7"], ["t."]],
    [AddedToken("cat", lstrip=True), AddedToken("</", rstrip=True, normalized=False)],
    [AddedToken("The", single_word=True)],
]


def test_random_pipelines_are_either_left_whole_or_exact_in_chunks(load, awkward, assert_same_in_chunks):
    charsmap = normalizers.Precompiled(b64decode(load("t5").document["normalizer"]["precompiled_charsmap"]))
    draw, cut = random.Random(0), 0
    for seed in range(200):
        model, trainer = draw.choice(MODELS)
        library = tokenizers.Tokenizer(model())
        library.normalizer = normalizers.Sequence(draw.sample([*NORMALIZERS, charsmap], draw.choice([0, 1, 1, 2])))
        library.pre_tokenizer = pre_tokenizers.Sequence(draw.sample(PRE_TOKENIZERS, draw.choice([0, 1, 1, 1, 2])))
        texts = [text.replace("𓀀", "") for text in awkward(150, seed)]
        words = [f" {word}" for text in texts for word in text.split()]  # from these no token can span a space
        settings = {"vocab_size": 300, "special_tokens": ["<unk>"], "show_progress": False}
        library.train_from_iterator(draw.choice([texts, words]), trainer(**settings))
        library.add_tokens(draw.choice(ADDED))
        if ChunkEncoder.of(tokenizer := tokstat.load_tokenizer(library)):
            cut += assert_same_in_chunks(tokenizer, [awkward(100, seed)])
    assert 40 < cut < 160


@pytest.mark.parametrize(
    "entry", [entry for entry in catalog.entries() if entry.pattern], ids=lambda entry: entry.alias
)
def test_the_catalogs_patterns_split_before_every_space_that_follows_a_visible_character(entry):
    pattern = read_pattern(entry.pattern)
    assert pattern.before(" ") == {r"\s"} and pattern.always_matches(" ") and not pattern.looks_back
    assert pattern.always_matches(",") and not any(can_match(atom, "a") for atom in pattern.before(","))


@pytest.mark.parametrize(
    ("text", "joined"),
    [
        (r"ab c|\s", "b"),
        (r"a(?:b|c?) ", "abc"),
        (r"[ab ]+", "ab"),
        (r"[^a]{2}", "bc"),
        (r"(?:[ a]b)*c", "b"),
        (r" ?+[ab]++|c(?!\S)", "c"),
        (r"a$|b\z", "ab"),
        (r"(?=ab\x{20})c", "b"),
        (r"(?i:A) ", "a"),
        (r"[[a-c]&&[^b]].", "ac"),
    ],
)
def test_the_characters_that_a_pattern_joins_to_a_space(text, joined):
    before = read_pattern(text).before(" ")
    assert "".join(c for c in "abc" if any(can_match(atom, c) for atom in before)) == joined


def test_a_pattern_splits_as_before_when_text_is_cut_where_it_allows():
    draw, tried = random.Random(0), 0

    def part(depth):
        if depth and draw.random() < 0.35:
            opening = draw.choice(["(?:", "(?:", "(?>", "(?=", "(?!"])
            return f"{opening}{alternatives(depth - 1)})" + (draw.choice(["", "?", "+"]) if opening[2] in ":>" else "")
        return draw.choice(["a", "b", "c", " ", r"\s", r"\S", "[ab]", "[^a]"]) + draw.choice(
            ["", "", "?", "+", "*+", "{2}"]
        )

    def alternatives(depth):
        return "|".join("".join(part(depth) for _ in range(draw.randint(1, 3))) for _ in range(draw.randint(1, 2)))

    for _ in range(400):
        pattern = read_pattern(text := alternatives(2))
        find = regex.compile(text).finditer
        for last in () if pattern.can_be_empty else "abc":
            if not any(can_match(atom, last) for atom in pattern.before(" ")):
                left, right = ("".join(draw.choices("abc ", k=5)) for _ in range(2))
                parts = [found[0] for side in (left + last, f" {right}") for found in find(side)]
                assert [found[0] for found in find(f"{left}{last} {right}")] == parts, text
                tried += 1
    assert tried > 100


@pytest.mark.parametrize("text", [r"\bword", r"(a)\1", r"(?x) a", r"(a", r"a)", r"(?P<name>a)", r"\h"])
def test_a_pattern_with_unknown_syntax_proves_nothing(text):
    with pytest.raises(NoCutsError):
        read_pattern(text)


@pytest.mark.parametrize("pattern", [r"\S+ ?|\s", r"(?<=a) |\S+|\s", r"^\S|\S+|\s", r" ?\S+|\s(?!\S)"])
def test_a_rank_file_whose_pattern_may_span_a_space_is_left_whole(pattern, load):
    encoding = tiktoken.Encoding("own", pat_str=pattern, mergeable_ranks=load("llama3").ranks, special_tokens={})
    assert ChunkEncoder.of(tokstat.load_tokenizer(encoding)) is None


@pytest.mark.parametrize("name", ["mistral", "llama3", "mbert", "t5"])
def test_a_comma_is_cut_off_after_a_letter(name, load):
    texts = ["a", "ж", "7", ")", "\ua7ce"]
    assert list(filter(load(name).sign_rule.ends_solid, texts)) == ["a", "ж"]


def unigram(pieces, byte_fallback=False):
    fallback = [(f"<0x{byte:02X}>", 0) for byte in range(256)] if byte_fallback else []
    library = tokenizers.Tokenizer(models.Unigram([("<unk>", 0), *fallback, *pieces], 0, byte_fallback))
    library.pre_tokenizer = Metaspace()
    library.add_special_tokens(["<unk>"])
    return tokstat.load_tokenizer(library)


@pytest.mark.parametrize("byte_fallback", [False, True])
def test_unigram_keeps_a_comma_that_it_has_no_piece_for_with_the_word(byte_fallback):
    tokenizer = unigram([("▁", -1), ("a", -1), (".", -1)], byte_fallback)
    assert tokenizer.cut_rule and tokenizer.sign_rule is None


def test_unigram_is_exact_with_signs_cut_off_although_its_scores_tie(assert_same_in_chunks):
    draw = random.Random(0)
    for _ in range(30):
        names = {*"▁ab,.", *("".join(draw.choices("aabbc,.", k=draw.randint(2, 3))) for _ in range(8))}
        tokenizer = unigram([(name, draw.choice([-0.1, -0.2, -0.3, -1e9])) for name in sorted(names)])
        texts = ["".join(draw.choices([*"aabbc ", ", ", ". "], k=20)) + "a" for _ in range(40)]
        assert tokenizer.sign_rule and assert_same_in_chunks(tokenizer, [texts]) == 1


def test_gemma_3_is_not_cut_inside_its_one_token_that_spans_a_space(load):
    assert load("gemma3").processor.encode("a> </b", return_type=str) == ["a", ">▁</", "b"]
    assert [load("gemma3").cut_rule.ends_solid(text) for text in ("a>", "a<", "a")] == [False, True, True]


def test_sentencepiece_unigram_is_left_whole_since_the_words_before_can_change_a_words_tokens(load, sample):
    tokenizer = load(hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"))
    encode, words = tokenizer.processor.encode, [letter * size for letter in "aeo0!." for size in range(3, 30)]
    before = " ".join(sample("eng_Latn"))
    assert any(encode(f"{before} {word}") != encode(before) + encode(word) for word in words)
    assert tokenizer.cut_rule is None


@pytest.mark.parametrize(("rule", "reads"), [(("a b", "c"), True), ((" .", "."), True), (("ab", "a b"), False)])
def test_a_sentencepiece_rule_that_reads_a_space_is_found(rule, reads, load):
    rules = sentencepiece.SentencePieceNormalizer(norm_map=[("ﬁ", "fi"), rule, ("ab!", "d")])
    proto = model_proto().FromString(load("mistral").content)
    spec = type(proto.normalizer_spec).FromString(rules.serialized_normalizer_spec())
    assert set(bytes_in_rules(spec.precompiled_charsmap)) == set(f"ﬁab!{rule[0]}".encode())
    proto.normalizer_spec.precompiled_charsmap = spec.precompiled_charsmap
    tokenizer = tokstat.load_tokenizer(sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString()))
    assert (tokenizer.cut_rule is None) == reads
