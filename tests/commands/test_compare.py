import json
import math
import re
from collections import Counter
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import tokstat
from tokstat.measure import metrics
from tokstat.measure.tally import Histogram

LANGUAGES = ["ukr_Cyrl", "swe_Latn", "eng_Latn"]
GOLD = [
    ("walk", "ed"),
    ("book", "shelves"),
    ("token", "izer"),
    ("un", "happiness"),
    ("книж", "ками"),
    ("ї", "жак"),
    ("ភា", "សា"),
    ("ខ", "ភ"),
]


@pytest.fixture(scope="module")
def ids(load, sample):
    """Each line's ids, from SentencePiece itself."""
    return {code: load("mistral").processor.encode(sample(code)) for code in LANGUAGES}


@pytest.fixture(scope="module")
def tokens(ids):
    return {code: sum(map(len, lines)) for code, lines in ids.items()}


@pytest.fixture(scope="module")
def row(load):
    options = {"metrics": "all", "context": 60, "price": 2.5, "words": "whitespace"}
    return tokstat.compare(LANGUAGES, load("mistral"), "sample", **options).rows[0]


@pytest.fixture(scope="module")
def frequencies(ids):
    return Counter(id_ for line in ids["ukr_Cyrl"] for id_ in line)


@pytest.fixture
def gold(tmp_path):
    path = tmp_path / "gold.csv"
    path.write_text("full_word,pt1,rest\n" + "".join(f"{a}{b},{a},{b}\n" for a, b in GOLD), encoding="utf-8")
    return path


def test_bytes_and_characters_per_token(row, sample, tokens):
    text = "".join(sample("ukr_Cyrl"))
    assert row["bytes_per_token"] == len(text.encode()) / tokens["ukr_Cyrl"]
    assert row["characters_per_token"] == len(text) / tokens["ukr_Cyrl"]


def test_renyi_efficiency_is_over_the_whole_vocabulary_and_also_the_observed_one(row, frequencies):
    bits = math.log2(sum((count / frequencies.total()) ** 2.5 for count in frequencies.values())) / -1.5
    assert row["renyi_efficiency"] == pytest.approx(bits / math.log2(32000))
    assert row["renyi_efficiency_observed"] == pytest.approx(bits / math.log2(len(frequencies)))


@pytest.mark.parametrize("power", [0, 0.5, 1, 1 + 1e-12, 3, 5000, math.inf])
def test_any_renyi_power(load, frequencies, power):
    shares = [count / frequencies.total() for count in frequencies.values()]
    if abs(power - 1) < 1e-9:
        entropy = -sum(share * math.log(share) for share in shares)
    elif power == math.inf:
        entropy = -math.log(max(shares))
    else:
        entropy = float(sum(Decimal(share) ** Decimal(power) for share in shares).ln()) / (1 - power)
    result = tokstat.compare("ukr", load("mistral"), "sample", renyi_power=power)
    assert result.rows[0]["renyi_efficiency"] == pytest.approx(entropy / math.log(32000))
    assert float(json.loads(result.render("json"))["signature"]["renyi_power"]) == power


def test_vocabulary_utilisation(row, frequencies):
    assert row["vocabulary_utilisation"] == len(frequencies) / 32000


def test_unk_is_no_use_of_the_vocabulary(load):
    assert tokstat.compare("khm", load("mbert"), ["in ភាសា"], metrics="utilization").rows[0]["tokens_used"] == 1


def test_mean_token_rank(row, ids, frequencies):
    rank = {id_: place for place, (id_, _) in enumerate(frequencies.most_common(), 1)}
    assert row["mean_token_rank"] == pytest.approx(np.mean([rank[id_] for line in ids["ukr_Cyrl"] for id_ in line]))


def test_gini_is_half_the_relative_mean_difference(row, tokens):
    costs = list(tokens.values())
    assert row["gini"] == pytest.approx(sum(abs(a - b) for a in costs for b in costs) / (2 * 9 * np.mean(costs)))


@given(st.lists(st.integers(1, 10**12), min_size=2, max_size=20), st.integers(1, 1000))
def test_gini_keeps_to_its_range_and_ignores_scale(costs, scale):
    assert 0 <= metrics.gini(costs) < 1 - 1 / len(costs)
    assert metrics.gini([scale * cost for cost in costs]) == pytest.approx(metrics.gini(costs))


def test_the_worked_examples_in_the_docs():
    ids = Histogram.of(np.array([0, 0, 0, 0, 1, 1, 2, 3]))
    assert round(metrics.renyi_efficiency(ids, 16), 3) == 0.365
    assert round(metrics.renyi_efficiency(ids, 4), 3) == 0.730
    assert metrics.mean_token_rank(ids) == 1.875
    assert metrics.gini([100, 200, 300]) == pytest.approx(2 / 9)


def test_gini_names_its_languages_and_leaves_out_a_baseline_that_was_not_chosen(load, tokens):
    result = tokstat.compare("ukr,swe", load("mistral"), "sample", metrics=["gini"])
    ukrainian, swedish = tokens["ukr_Cyrl"], tokens["swe_Latn"]
    assert result.rows[0]["gini"] == pytest.approx(abs(ukrainian - swedish) / (2 * (ukrainian + swedish)))
    assert "Taken over 2 languages: Ukrainian, Swedish." in result.render()


def test_context(row, ids, tokens, sample):
    assert row["context_words"] == pytest.approx(60 * len(" ".join(sample("ukr_Cyrl")).split()) / tokens["ukr_Cyrl"])
    assert row["context_share"] == pytest.approx(tokens["eng_Latn"] / tokens["ukr_Cyrl"])
    assert 0 < row["overflow_rate"] == np.mean([len(line) > 60 for line in ids["ukr_Cyrl"]]) < 1


def test_a_segment_that_just_fills_the_window_does_not_overflow(load):
    assert tokstat.compare("eng", load("gpt2"), ["a b", "a b c"], context=2).rows[0]["overflow_rate"] == 0.5


def test_price(row, tokens):
    assert row["cost"] == pytest.approx(tokens["ukr_Cyrl"] / 400_000)
    assert row["cost_per_million_baseline_tokens"] == pytest.approx(2.5 * tokens["ukr_Cyrl"] / tokens["eng_Latn"])


def test_without_parallel_text_what_needs_it_is_unknown_and_says_why(load, caplog):
    result = tokstat.compare("eng", load("gpt2"), ["a b c"], metrics="all", context=8, price=1)
    (row,) = result.rows
    assert (row["context_share"], row["cost_per_million_baseline_tokens"], row["cost"]) == (None, None, 3e-6)
    assert "gini" not in row and "Gini coefficient is left out" in caplog.text
    assert sum("needs parallel text" in note for view in result.views for note in view.notes) == 2


@pytest.mark.parametrize("name", ["mistral", "gpt2"])
def test_morphemes_equal_a_score_from_the_tokens_bytes(load, gold, name):
    def pieces(word):
        if name == "gpt2":  # a character of a byte-level name is one byte
            return [len(token) for token in load(name).library.backend.encode(" " + word).tokens]
        names = load(name).processor.encode(word, out_type=str)
        return [1 if piece.startswith("<0x") else len(piece.replace("▁", " ").encode()) for piece in names]

    cuts = [set(np.cumsum(pieces(first + rest))[:-1] - 1) - {0} for first, rest in GOLD]
    matched = sum(len(first.encode()) in found for (first, _), found in zip(GOLD, cuts, strict=True))
    row = tokstat.compare("eng", load(name), ["some text"], morphemes=gold).rows[0]
    assert 0 < matched < row["morpheme_split_words"] == sum(map(bool, cuts)) < row["morpheme_words"] == len(GOLD)
    assert row["morph_score"] == matched / sum(map(bool, cuts))
    assert row["morph_precision"] == matched / sum(map(len, cuts))


def test_morphemes_under_wordpiece_with_a_list_as_a_spreadsheet_saves_it(load, tmp_path, caplog):
    assert load("mbert").library.backend.encode("bookshelves").tokens == ["books", "##hel", "##ves"]
    lines = [",Full_Word,pt1,rest", "0,bookshelves,books,helves", "1,bookshelves, book ,shelves", "2,went,go,ed"]
    path = tmp_path / "gold.csv"
    path.write_bytes("\r\n".join([*lines, "3,ភាសា,ភា,សា", ",,,"]).encode("utf-8-sig"))
    row = tokstat.compare("eng", load("mbert"), ["some text"], morphemes=path).rows[0]
    assert (row["morpheme_words"], row["morph_score"], row["morph_precision"]) == (3, 1 / 2, 1 / 4)
    assert row["morpheme_lossy"]
    assert "Skipped 1 of the rows" in caplog.text and "line 4" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [("word,stem\nwalked,walk\n", "no full_word or pt1 or rest"), ("full_word,pt1,rest\nwent,go,ed\n", "no row whose")],
)
def test_a_word_list_that_cannot_be_scored_is_refused(tmp_path, content, cause):
    (tmp_path / "gold.csv").write_text(content)
    with pytest.raises(tokstat.TokstatError, match=cause):
        tokstat.compare("eng", "gpt2", "sample", morphemes=tmp_path / "gold.csv")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metrics": "gini", "corpus": {"eng": ["a"], "ukr": ["б"]}}, "not parallel text"),
        ({"metrics": "gini", "languages": "ukr", "corpus": "sample"}, "only one"),
        ({"renyi_power": -1}, "--renyi-power"),
        ({"layout": "wide", "metrics": "premium", "corpus": ["a b"]}, "no premiums"),
        ({"context": 0}, "--context"),
        ({"price": -1}, "--price"),
        ({"price": math.nan}, "--price"),
    ],
)
def test_what_the_input_cannot_support_says_why(load, options, cause):
    with pytest.raises(tokstat.TokstatError, match=cause):
        tokstat.compare(tokenizers=load("gpt2"), **options)


def test_a_new_metric_is_one_entry_in_the_table(load, monkeypatch):
    distinct = metrics.Metric(
        "types", ",", lambda of: {"distinct": len(of.detail.ids.keys)}, note="Types: a note.", needs="ids"
    )
    monkeypatch.setitem(metrics.METRICS, "distinct", distinct)
    result = tokstat.compare("eng", load("gpt2"), ["a b b b c"], metrics="distinct")
    assert result.rows[0]["distinct"] == 3
    assert "| types |" in result.render("markdown") and "Types: a note." in result.render()


def test_the_table_says_which_columns_are_fertility(load):
    assert "Fertility: tokens per word" in tokstat.compare("eng", load("gpt2"), ["a b c"]).render()


def test_a_bad_metric_name_lists_the_valid_ones(cli):
    done = cli("compare", "--metrics", "gini,ginni")
    assert done.returncode == 1 and "Did you mean gini?" in done.stderr
    assert "bytes_per_token, characters_per_token, split_grapheme_rate, renyi_efficiency" in done.stderr


@pytest.mark.parametrize("options", [{}, {"metrics": "gini,bytes_per_token", "price": 1}])
def test_token_frequencies_are_counted_only_for_a_metric_that_needs_them(load, monkeypatch, options):
    monkeypatch.delattr("tokstat.commands.compare.count_in_detail")
    result = tokstat.compare("ukr,eng", load("gpt2"), "sample", **options)
    assert len(result.views) == (4 if options else 1)


def test_each_languages_cheapest_is_starred_and_a_lossy_one_never_is(load):
    table = tokstat.compare("eng,amh", [load("gpt2"), load("mistral"), load("mbert")], "sample")
    marks = [table.views[0].columns[0].cell(row) for row in table.rows]
    assert marks == ["gpt2 *", "mistral", "mbert", "gpt2", "mistral *", "mbert †"]


def test_the_command_with_everything_fits_80_columns_and_draws(cli, gold, tmp_path):
    options = ["--metrics", "all", "--context", 8192, "--price", 0.15, "--morphemes", gold]
    done = cli("compare", "-l", "ukr,eng", "-t", "gpt2", "-c", "sample", *options, "--plot", tmp_path / "cost.svg")
    assert done.returncode == 0 and max(map(cell_len, done.stdout.splitlines())) <= 80
    assert re.search("More metrics.*Inequality.*8,192 tokens.*Cost at 0.15.*gold.csv", done.stdout, re.DOTALL)
    assert "Ukrainian" in (tmp_path / "cost.svg").read_text(encoding="utf-8")


def test_the_signature_holds_what_the_figures_depend_on(load, gold):
    result = tokstat.compare("ukr,eng", load("gpt2"), "sample", metrics="all", context=8, price=0, morphemes=gold)
    signature = json.loads(result.render("json"))["signature"]
    assert [signature[name] for name in ("renyi_power", "gini_languages", "context", "price")] == [2.5, 2, 8, 0]
    assert list(signature["morphemes"]) == ["gold.csv"]


def test_outputs_that_would_destroy_something_are_refused_before_the_work(cli, gold, tmp_path):
    before = gold.read_bytes()
    assert "destroy" in cli("compare", "--morphemes", gold, "-o", gold).stderr
    assert gold.read_bytes() == before
    assert ".svg, .png, .pdf" in cli("compare", "--plot", tmp_path / "cost.gif").stderr
