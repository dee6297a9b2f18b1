import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokstat
from tokstat import TokstatError
from tokstat.corpus import Reading, open_corpus
from tokstat.corpus.shares import parse_sampling
from tokstat.model.checkpoints import open_checkpoint
from tokstat.model.mixture import Segments, draw_order
from tokstat.model.training_text import read_training_text


@pytest.fixture
def corpus(sample):
    return {"eng": sample("eng_Latn"), "ukr": sample("ukr_Cyrl")[:5]}


def read(folder, corpus, sampling, seed=0):
    opened = open_corpus(corpus, None, Reading(seed=seed))
    return read_training_text(opened, open_checkpoint(folder), 32, 3, parse_sampling(sampling))


def one_pass(text):
    """The tokens of all windows, without the last one's overlap."""
    windows = [text[index]["ids"].tolist()[1:] for index in range(len(text))]
    return [id for window in windows[:-1] for id in window] + windows[-1][len(text) * text.length - text.tokens :]


def lines_of(text, folder):
    tokenizer = open_checkpoint(folder).auto_tokenizer
    return tokenizer.decode(one_pass(text)).removesuffix("</s><s>").split("</s><s>")


def size(lines):
    return len("".join(lines).encode())


@pytest.mark.parametrize("sampling", ["alpha:0", "alpha:0.5", "unimax:2"])
def test_languages_get_their_shares_of_bytes_without_the_held_out_text(sampling, tiny, direct, corpus):
    text = read(tiny("tied"), corpus, sampling)
    lines, held = lines_of(text, tiny("tied")), [line for batch in text.held_out for line in batch.texts]
    kept = {code: [line for line in own if line not in held] for code, own in corpus.items()}
    drawn = {code: [line for line in lines if line in own] for code, own in kept.items()}
    assert len(held) == 4 and len(lines) == sum(map(len, drawn.values()))

    big, small = map(size, kept.values())
    share = {"alpha:0": 0.5, "alpha:0.5": small**0.5 / (small**0.5 + big**0.5), "unimax:2": 2 * small / (big + small)}
    encode = direct(tiny("tied"))[1]
    for code, part, row in zip(corpus, (1 - share[sampling], share[sampling]), text.shares, strict=True):
        assert abs(size(drawn[code]) - part * (big + small)) <= max(len(line.encode()) for line in kept[code]) / 2 + 1
        uses = [drawn[code].count(line) for line in kept[code]]
        assert max(uses) - min(uses) <= 1
        assert row["repeats"] == size(drawn[code]) / size(kept[code])
        assert row["token_share"] == sum(len(encode(line)) + 2 for line in drawn[code]) / text.tokens


def test_the_draw_follows_the_seed_and_copies_no_text(tiny, corpus):
    plain, one, again = (read(tiny("tied"), corpus, name) for name in ("proportional", "alpha:0", "alpha:0"))
    assert one_pass(one) == one_pass(again) != one_pass(read(tiny("tied"), corpus, "alpha:0", seed=1))
    assert one.digest == again.digest != plain.digest
    assert one.held_out == plain.held_out and one.stream.tolist() == plain.stream.tolist()
    assert one_pass(read(tiny("tied"), corpus, "alpha:1")) == one_pass(plain) == plain.stream.tolist()


@given(st.lists(st.integers(1, 30), min_size=1, max_size=3), st.sampled_from(["alpha:0", "alpha:0.3", "unimax:2.5"]))
def test_repeats_are_spread_over_the_pass(counts, sampling):
    language = np.repeat(np.arange(len(counts) + 1), [*counts, 600])
    ten = np.full(len(language), 10)
    order = draw_order(Segments(list("abcd")[: len(counts) + 1], language, ten, ten), parse_sampling(sampling), 0)
    uses = Counter(order.tolist())
    for segment in range(sum(counts)):
        assert np.diff(np.flatnonzero(order == segment)).min() >= len(order) // max(uses.values()) // 2


def test_the_result_states_the_mixture_and_only_a_chosen_one_is_signed(exported, corpus, tmp_path):
    plain, even = (
        tokstat.tune(exported("tied"), corpus, tmp_path / name, sampling=name, steps=1, length=16)
        for name in ("proportional", "unimax")
    )
    assert even.signature.keys() - plain.signature.keys() == {"sampling"} and even.signature["sampling"] == "unimax:4"
    assert [row["repeats"] for row in plain.details["mixture"]] == [1, 1]
    english, ukrainian = json.loads(even.render("json"))["mixture"]
    assert english["repeats"] < 1 and (ukrainian["language"], ukrainian["repeats"]) == ("ukr_Cyrl", 4)
    assert "times used" in even.render("markdown") and "4.00" in even.render()


def test_what_cannot_be_shared_is_refused(exported, corpus, tmp_path):
    table = tmp_path / "rows.jsonl"
    table.write_text("".join(json.dumps({"text": line, "lang": "eng"}) + "\n" for line in corpus["eng"]))
    # The model does not exist, so these are refused before it is opened.
    for text, options, message in [
        (corpus, {"sampling": "parity"}, "tune learns none.*unimax"),
        (corpus, {"sampling": "alpha:2"}, "the exponent is from 0"),
        (corpus["eng"], {"sampling": "alpha"}, "two or more named languages"),
        (corpus, {"sampling": "unimax", "languages": "ukr"}, "two or more named languages"),
        (table, {"sampling": "unimax", "lang_column": "lang"}, "two or more named languages"),
    ]:
        with pytest.raises(TokstatError, match=message):
            tokstat.tune(tmp_path / "absent", text, tmp_path / "out", **options)
    with pytest.raises(TokstatError, match="nothing to draw in ukr_Cyrl"):
        tokstat.tune(exported("tied"), corpus | {"ukr": corpus["ukr"][:1]}, tmp_path / "out", sampling="alpha:0")
    assert list(tmp_path.iterdir()) == [table]
