import json
from dataclasses import replace

import pytest

from tokstat.errors import TokstatError
from tokstat.extend.fit import check_spelling
from tokstat.extend.plan import read_plan, write_plan


@pytest.mark.parametrize("case", [("byte-level", "amh_Ethi"), ("unigram", "ukr_Cyrl"), ("wordpiece", "ukr_Cyrl")])
def test_a_plan_reads_back_the_same(extend, tmp_path, case):
    plan = extend(*case).plan
    write_plan(plan, tmp_path)
    assert read_plan(tmp_path / "plan.json") == plan == read_plan(tmp_path)


def test_a_cut_never_ends_inside_a_character(extend):
    plan = extend("byte-level", "amh_Ethi").plan
    assert plan.tokens[0].partial
    assert not any(plan.cut(size).tokens[-1].partial for size in range(3, 200))


DAMAGE = {
    "version 3": lambda stored: stored.update(version=3),
    "'pattern' is missing": lambda stored: stored.pop("pattern"),
    "its pattern is not a valid": lambda stored: stored.update(pattern="[а-я"),
    "its pattern is not": lambda stored: stored.update(pattern="[а-я]*"),
    "its counted is not": lambda stored: stored["counted"][0].update(tokens=0),
    "id or count that is not": lambda stored: stored["tokens"][0].update(documents=-1),
    "not a plan": lambda stored: stored.pop("format"),
    "'pieces' is missing": lambda stored: stored["tokens"][0].pop("pieces"),
    "used twice": lambda stored: stored["tokens"][1].update(id=32000),
    "must take a free id": lambda stored: stored["tokens"][0].update(id=5),
    "not a whole number": lambda stored: stored["tokens"][0].update(id="32000"),
    "not spelled by pieces": lambda stored: stored["tokens"][0].update(pieces=[1, 99999]),
    "parents that come before": lambda stored: stored["tokens"][0].update(parents=[5, 32001]),
    "past the limit": lambda stored: stored["tokens"][-1].update(id=2_000_000_000),
    "its language is not": lambda stored: stored.update(language=5),
    "its phrases is not": lambda stored: stored.update(phrases="no"),
    "its counted_share is not": lambda stored: stored.update(counted_share=0),
    "its base is not": lambda stored: stored["base"].update(name=None),
    "scripts is not a list of names": lambda stored: stored.update(scripts="Cyrillic"),
    "only Unigram": lambda stored: stored["tokens"][0].update(score="high"),
    "at least one token": lambda stored: stored["tokens"].clear(),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_plan_is_refused(extend, tmp_path, message):
    stored = json.loads((extend("mistral").folder / "plan.json").read_bytes())
    DAMAGE[message](stored)
    (tmp_path / "plan.json").write_text(json.dumps(stored))
    with pytest.raises(TokstatError, match=message):
        read_plan(tmp_path)


def test_a_missing_or_cut_off_plan_is_refused(extend, tmp_path):
    with pytest.raises(TokstatError, match="No such file"):
        read_plan(tmp_path)
    (tmp_path / "plan.json").write_bytes((extend("mistral").folder / "plan.json").read_bytes()[:900])
    with pytest.raises(TokstatError, match="not a whole JSON file"):
        read_plan(tmp_path)


@pytest.mark.parametrize("name", ["byte-level", "mistral", "unigram", "wordpiece"])
@pytest.mark.parametrize("language", ["ukr_Cyrl", "amh_Ethi"])
def test_a_plan_whose_pieces_do_not_spell_a_token_is_refused(extend, name, language):
    extension = extend(name, language)
    plan, unk_id = extension.plan, extension.base.vocabulary.unk_id
    for tokenizer in (extension.base, extension.tokenizer):
        check_spelling(plan, tokenizer)
    *others, last = plan.tokens
    for pieces in (last.pieces[:-1], last.pieces * 2, (1000, *last.pieces[1:]), (unk_id or 0,)):
        if pieces != last.pieces:
            with pytest.raises(TokstatError, match=f"the pieces of token {last.id} do not spell"):
                check_spelling(replace(plan, tokens=(*others, replace(last, pieces=pieces))), extension.base)


def test_a_plan_whose_parents_do_not_spell_a_token_is_refused(extend):
    extension = extend("mistral")
    *others, last = extension.plan.tokens
    with pytest.raises(TokstatError, match="the parents of token"):
        check_spelling(replace(extension.plan, tokens=(*others, replace(last, parents=(300, 301)))), extension.base)


def test_each_token_has_one_line_whatever_its_text(extend, tmp_path):
    plan = extend("mistral").plan
    texts = ['}, {"id": 1', "}, {", ', {"id"', "a\nb\\"]
    tokens = [replace(plan.tokens[0], id=32000 + at, piece=f"{at}{texts[at % 4]}".encode()) for at in range(2001)]
    write_plan(replace(plan, tokens=tuple(tokens)), tmp_path)
    assert list(read_plan(tmp_path).tokens) == tokens
    lines = (tmp_path / "plan.json").read_text("utf-8").partition('"tokens": [\n')[2].splitlines()[:-1]
    assert [json.loads(line.removesuffix(","))["piece"] for line in lines] == [token.text for token in tokens]
