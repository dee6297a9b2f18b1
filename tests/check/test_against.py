"""--against: the changes of the vocabulary, and each language's ids and cost."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers

import tokstat
from tokstat.checks.against import vocabulary_changes
from tokstat.checks.counting import differing_segments
from tokstat.corpus import Texts
from tokstat.tokenizer.vocabulary import Ids


def bpe(names, merges=()):
    return Tokenizer(models.BPE({name: id for id, name in enumerate(names)}, list(merges), unk_token="?"))


def rows(result):
    return {(row["check"], row["language"]): row for row in result.rows}


def test_one_language_that_costs_more_fails_although_the_total_falls(train, sample):
    old, new = train(400, ("eng_Latn",)), train(400)
    result = tokstat.check("ukr,eng", new, "sample", against=old)
    for row in result.details["languages"]:
        before, after = (
            [one.encode(line, add_special_tokens=False).ids for line in sample(row["language"])] for one in (old, new)
        )
        assert (row["old_tokens"], row["tokens"]) == (sum(map(len, before)), sum(map(len, after)))
        assert row["other_ids_rate"] == sum(map(list.__ne__, before, after)) / len(before)
    assert sum(row["tokens"] - row["old_tokens"] for row in result.details["languages"]) < 0
    assert [rows(result)["cost", code]["status"] for code in ("ukr_Cyrl", "eng_Latn")] == ["pass", "fail"]
    assert not result.passed and "By language" in result.render()


@pytest.mark.parametrize(
    ("others", "limit", "status"),
    [(99, "1%", "pass"), (98, "1%", "fail"), (99, 1, "pass"), (99, "0.01", "fail"), (49, " 2 % ", "pass")],
)
def test_the_limit_is_a_percentage_and_may_be_met_exactly(others, limit, status, found):
    old, new = bpe(["?", "a", "b", "ab"], [("a", "b")]), bpe("?ab")
    row = found("cost", new, Texts(["ab" + "b" * others]), against=old, max_increase=limit)
    assert (row["status"], row["total"], row["count"]) == (status, others + 1, others + 2)


def test_lost_text_is_no_gain(train, sample, found):
    lossy = train()
    lossy.normalizer = normalizers.Replace("о", "")
    row = found("cost", lossy, sample("ukr_Cyrl"), against=train(), max_lost="50%")
    assert row["count"] < row["total"] and row["status"] == "fail" and "too low" in row["finding"]
    assert found("cost", train(), sample("ukr_Cyrl"), against=lossy)["status"] == "skipped"
    assert found("cost", lossy, sample("ukr_Cyrl"), against=lossy)["status"] == "note"


def test_moved_ids_are_reported_and_fail_only_if_required():
    old, new = bpe("?abc"), bpe("?bad")
    result = tokstat.check(None, new, Texts(["ab", "?"]), against=old, max_lost=100)
    assert [(row["change"], row["text"], row["old_id"], row["id"]) for row in result.details["changes"]] == [
        ("moved", "a", 1, 2),
        ("moved", "b", 2, 1),
        ("added", "d", None, 3),
        ("removed", "c", 3, None),
    ]
    row = rows(result)["same-ids", "und"]
    assert result.passed and (row["count"], row["total"], row["example"]) == (1, 2, "a│b (1, 2) is now a│b (2, 1)")
    assert not tokstat.check(None, new, Texts(["ab"]), against=old, require="moved-ids").passed


def test_two_formats_of_one_tokenizer_have_no_changes(extended):
    folder = extended[1]
    required = "same-ids,same-roles,moved-ids,added-tokens,removed-tokens"
    result = tokstat.check("ukr", folder / "tokenizer.model", "sample", against=folder, require=required)
    assert result.passed and result.details["changes"] == []


def test_a_converters_padding_tokens_are_not_counted(train):
    padded = train()
    padded.add_special_tokens(["[PAD400]", "[PAD401]", "<tool>"])
    changes = tokstat.check(None, padded, ["a text"], against=train()).details["changes"]
    assert [(row["text"], row["id"]) for row in changes] == [("<tool>", 402)]


def test_another_eos_is_reported(model, edit, found, tmp_path):
    old = tokstat.load_tokenizer(shutil.copytree(model, tmp_path / "old"))
    edit(model / "tokenizer_config.json", eos_token="<|end|>")
    assert found("same-roles", model, ["a text"], against=old)["example"] == "EOS was 1 (</s>) and is 3 (<|end|>)"


NAMES = st.lists(st.sampled_from("abcdefgh"), unique=True, min_size=1)


@given(NAMES, NAMES)
def test_the_changes_are_those_of_the_two_vocabularies(before, after):
    old, new = bpe(["?", *before]), bpe(["?", *after])
    changes, ours, theirs = (
        vocabulary_changes(*map(tokstat.load_tokenizer, (old, new))),
        old.get_vocab(),
        new.get_vocab(),
    )
    assert set(changes.moved) == {
        (ours[name], theirs[name]) for name in ours if theirs.get(name, ours[name]) != ours[name]
    }
    assert set(changes.added) == {theirs[name] for name in theirs.keys() - ours.keys()}
    assert set(changes.removed) == {ours[name] for name in ours.keys() - theirs.keys()}


@given(st.lists(st.tuples(*[st.lists(st.integers(0, 1), max_size=3)] * 2), min_size=1))
def test_differing_segments_equals_a_plain_loop(pairs):
    first, second = zip(*pairs, strict=True)
    assert differing_segments(Ids.of(first), Ids.of(second)).tolist() == [one != other for one, other in pairs]


ALL_SAME = "same-ids,same-round-trip,same-roles,same-template"
CONFIG, TEMPLATE = "tokenizer_config.json", "{{ messages }} <|end|>"


@pytest.mark.parametrize(
    ("file", "change", "check", "example"),
    [
        ("tokenizer.json", {"post_processor": None}, "same-roles", "before a text it added <s> and now adds nothing"),
        (CONFIG, {"add_bos_token": False}, "same-roles", "add_bos_token is now false"),
        (CONFIG, {"add_eos_token": True}, "same-roles", "add_eos_token is now true"),
        (CONFIG, {"eos_token": None}, "same-roles", "EOS was 1 (</s>) and is unset"),
        ("tokenizer.json", {"decoder": None}, "same-round-trip", "comes back as"),
        (CONFIG, {"chat_template": None}, "same-template", "the default template is gone"),
        (CONFIG, {"chat_template": TEMPLATE.replace("end", "eot")}, "same-template", "<|eot|>"),
        (CONFIG, {"chat_template": [{"name": "tools", "template": "x"}]}, "same-template", "tools template is new"),
    ],
)
def test_a_changed_setting_is_a_note_that_can_be_required(file, change, check, example, model, edit, tmp_path):
    edit(model / CONFIG, chat_template=TEMPLATE)
    old = shutil.copytree(model, tmp_path / "old")
    edit(model / file, **change)
    assert tokstat.check(None, model, ["a text"], against=old).passed
    result = tokstat.check(None, model, ["a text"], against=old, require=ALL_SAME)
    (row,) = [row for row in result.rows if row["status"] == "fail"]
    assert row["check"] == check and example in row["example"]


def test_the_same_settings_in_another_form_are_no_change(model, edit, tmp_path):
    edit(model / "tokenizer.json", decoder=None)
    old = shutil.copytree(model, tmp_path / "old")
    edit(old / CONFIG, chat_template=TEMPLATE)
    (model / "chat_template.jinja").write_text(TEMPLATE)
    edit(model / CONFIG, add_bos_token=True, add_eos_token=False)
    assert tokstat.check(None, model, ["a text"], against=old, require=ALL_SAME).passed
    alone = shutil.copy(model / "tokenizer.json", tmp_path / "alone.json")
    assert tokstat.check(None, alone, ["a text"], against=old, require="same-roles").passed


def test_new_tokens_alone_do_not_change_the_probe_texts_that_are_compared(extended):
    base, folder = extended
    assert tokstat.check("eng", folder / "tokenizer.model", "sample", against=base, require="same-ids").passed
