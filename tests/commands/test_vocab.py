import json
from collections import Counter
from itertools import pairwise
from math import log2

import pytest
import regex
import tiktoken
from rich.cells import cell_len
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import tokstat


def unreachable(tokenizer):
    return [row["text"] for row in tokstat.vocab(tokenizers=tokenizer, only="unreachable").rows]


def numbered(tokens):
    return {token: id_ for id_, token in enumerate(tokens)}


@pytest.fixture(scope="module")
def result(load):
    return tokstat.vocab("ukr,rus,eng", [load("mistral"), load("gpt2")], "sample")


def test_sizes_and_kinds_are_those_of_the_published_files(result):
    fields = ("vocabulary_size", "special_tokens", "byte_tokens", "unreachable_tokens")
    assert [[row[field] for field in fields] for row in result.rows] == [[32000, 3, 256, 0], [50257, 1, 256, 0]]


def test_partial_tokens_are_those_that_the_library_cannot_decode(result, load):
    library = Tokenizer.from_file(str(load("gpt2").source.path))
    broken = [
        name
        for name, id_ in library.get_vocab().items()
        if len(name) > 1 and library.decode([id_]).count("\ufffd") > name.count("ï¿½")
    ]
    assert result.rows[1]["partial_tokens"] == len(broken)


def test_every_token_is_of_one_kind_or_script(result):
    for row in result.rows:
        in_scripts = sum(line["tokens"] for line in result.details["scripts"] if line["tokenizer"] == row["tokenizer"])
        assert in_scripts + row["special_tokens"] + row["byte_tokens"] + row["partial_tokens"] == row["vocabulary_size"]


@pytest.mark.parametrize("script", ["Cyrillic", "Greek", "Hangul", "Tamil"])
def test_a_scripts_tokens_equal_a_count_by_regular_expression(result, load, script):
    pieces = load("mistral").processor.id_to_piece(list(range(32000)))
    not_letter, in_script = regex.compile(r"[^\p{L}\p{M}]"), regex.compile(rf"\p{{{script}}}+")
    expected = sum(bool(in_script.fullmatch(not_letter.sub("", piece))) for piece in pieces)
    found = {row["script"]: row["tokens"] for row in result.details["scripts"] if row["tokenizer"] == "mistral"}
    assert found[script] == expected


def test_overlap_compares_text_across_formats():
    unigram = Tokenizer(models.Unigram([("<unk>", 0), ("▁cat", -1), ("s", -1), ("▁s", -1), ("cat", -1)], 0))
    unigram.pre_tokenizer = pre_tokenizers.Metaspace()
    wordpiece = Tokenizer(models.WordPiece(numbered(["[UNK]", "cat", "##s", "dog"])))
    (row,) = tokstat.vocab(tokenizers={"a": unigram, "b": wordpiece}, only="overlap").rows
    assert (row["shared_tokens"], row["share_of_tokenizer"], row["share_of_other"]) == (2, 2 / 4, 2 / 3)
    assert row["jaccard"] == 2 / 5


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_a_bpe_token_that_no_merge_builds_is_unreachable_unless_whole_words_are_looked_up(ignore_merges):
    vocabulary = numbered(["a", "b", "c", "ab", "bc", "abc", "ca"])
    merges = [("a", "b"), ("b", "c"), ("a", "bc")]  # ab comes first, and ab + c is no merge
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=ignore_merges))
    assert unreachable(tokenizer) == ([] if ignore_merges else ["abc", "ca"])
    assert tokstat.vocab(tokenizers=tokenizer).rows[0]["whole_word_only_tokens"] == (2 if ignore_merges else 0)
    assert ("is looked up" in " ".join(tokstat.vocab(tokenizers=tokenizer).views[0].notes)) == ignore_merges


def test_a_rank_that_no_pair_leads_to_is_unreachable_if_it_is_never_a_whole_word():
    ranks = numbered([*(bytes([byte]) for byte in range(256)), b"ab", b"abc", b"xyz", b"x z", b"\x80\x80\x80"])
    toy = tiktoken.Encoding("toy", pat_str=r"\S+|\s", mergeable_ranks=ranks, special_tokens={})
    assert unreachable(toy) == ["x z", r"\x80\x80\x80"]
    assert [row["text"] for row in tokstat.vocab(tokenizers=toy, only="whole-word").rows] == ["xyz"]


def test_llama3s_whole_word_tokens_equal_those_of_a_plain_merge_loop_and_none_is_unreachable(load):
    ranks = load("llama3").ranks

    def builds(token):
        parts = [bytes([byte]) for byte in token]
        while pairs := [(ranks[a + b], at) for at, (a, b) in enumerate(pairwise(parts)) if a + b in ranks]:
            at = min(pairs)[1]
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        return parts == [token]

    expected = [id_ for token, id_ in ranks.items() if id_ >= 120_000 and not builds(token)]
    rows = tokstat.vocab(tokenizers=load("llama3"), only="whole-word").rows
    assert all(load("llama3").encoding.encode(row["text"]) == [row["id"]] for row in rows)
    (sizes,) = tokstat.vocab(tokenizers=load("llama3"), only="sizes").rows
    assert (sizes["unreachable_tokens"], sizes["whole_word_only_tokens"]) == (0, 588)
    assert expected and [row["id"] for row in rows if row["id"] >= 120_000] == expected


def test_a_unigram_piece_that_its_parts_outscore_is_unreachable():
    pieces = [("<unk>", 0), ("a", -1), ("b", -1), ("ab", -3), ("ba", -1.5)]
    assert unreachable(Tokenizer(models.Unigram(pieces, 0))) == ["ab"]


def test_a_wordpiece_that_the_normaliser_or_pre_tokenizer_never_lets_through_is_unreachable():
    tokenizer = Tokenizer(models.WordPiece(numbered(["[UNK]", "[unused1]", "a", "A", "##a", "中", "##中", ",", "##,"])))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    assert unreachable(tokenizer) == ["[unused1]", "A", "中", ","]


def test_unreachable_is_unknown_for_a_layout_that_the_test_does_not_fit():
    tokenizer = Tokenizer(models.WordLevel(numbered(["[UNK]", "a"]), "[UNK]"))
    assert tokstat.vocab(tokenizers=tokenizer).rows[0]["unreachable_tokens"] is None


def test_usage_and_divergence_equal_counts_from_sentencepiece(result, load, sample):
    shares = {}
    for code in ("ukr_Cyrl", "rus_Cyrl", "eng_Latn"):
        counts = Counter(id_ for ids in load("mistral").processor.encode(sample(code)) for id_ in ids)
        shares[code] = Counter({id_: count / counts.total() for id_, count in counts.items()})

    def entropy(probabilities):
        return -sum(p * log2(p) for p in probabilities)

    usage = [row for row in result.details["usage"] if row["tokenizer"] == "mistral"]
    assert [row["vocabulary_utilisation"] for row in usage] == [len(used) / 32000 for used in shares.values()]
    pairs = [row for row in result.details["divergence"] if row["tokenizer"] == "mistral"]
    assert len(pairs) == 3
    for row in pairs:
        p, q = shares[row["language"]], shares[row["other"]]
        expected = entropy(both / 2 for both in (p + q).values()) - (entropy(p.values()) + entropy(q.values())) / 2
        assert row["divergence"] == pytest.approx(expected)


def test_divergence_runs_from_0_for_the_same_text_to_1_for_no_shared_token(load):
    corpus = {"eng": ["the cat"], "deu": ["the cat"], "fra": ["un chien"]}
    rows = tokstat.vocab(None, load("gpt2"), corpus, only="divergence").rows
    assert [row["divergence"] for row in rows] == [0, 1, 1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"only": "usage"}, "Add --lang or --corpus"),
        ({"only": "overlap"}, "two tokenizers"),
        ({"only": "divergence", "corpus": "sample", "languages": "ukr"}, "two languages"),
        ({"only": "script"}, "Use sizes, scripts"),
    ],
)
def test_a_table_that_the_input_cannot_support_says_why(load, options, cause):
    with pytest.raises(tokstat.TokstatError, match=cause):
        tokstat.vocab(tokenizers=load("gpt2"), **options)


def test_the_command_fits_80_columns_and_gives_many_languages_their_nearest(cli):
    table = cli("vocab", "-t", "mistral", "-c", "sample").stdout
    assert max(map(cell_len, table.splitlines())) <= 80
    assert regex.search(r"^Ukrainian +Russian +0\.\d+", table, regex.MULTILINE)


def test_json_holds_every_table(result):
    assert json.loads(result.render("json")).keys() >= {"results", "scripts", "overlap", "usage", "divergence"}


def test_languages_that_are_lost_have_no_divergence_and_are_nobodys_nearest(load):
    rows = tokstat.vocab("amh,eng,deu", load("mbert"), "sample", only="divergence").rows
    assert [row["divergence"] is None for row in rows] == [True, True, False]
    overview = tokstat.vocab("amh,tha,ukr,rus,eng,deu,swe", load("mbert"), "sample").views[-1]
    assert not {"amh_Ethi", "tha_Thai"} & {row[side] for row in overview.rows for side in ("language", "other")}


def test_the_result_is_not_saved_over_its_tokenizer(tmp_path):
    Tokenizer(models.BPE({"a": 0}, [])).save(str(path := tmp_path / "tokenizer.json"))
    before = path.read_bytes()
    with pytest.raises(tokstat.TokstatError):
        tokstat.vocab(tokenizers=path).save(path)
    assert path.read_bytes() == before
