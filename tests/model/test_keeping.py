"""Replay holds English still, and the result stands beside the base."""

import shutil

import pytest
import torch

import tokstat
from tokstat.model.checkpoints import open_checkpoint
from tokstat.model.inference import Model
from tokstat.model.replay import Replay, replayed_lines


def tune(folder, output, **options):
    settings = {"languages": "ukr", "steps": 2, "length": 32, "held_out_segments": 8}
    return tokstat.tune(folder, "sample", output, **settings | options)


def beside(result):
    return {row["language"][:3]: row for row in result.details["beside_base"]}


@pytest.fixture(autouse=True)
def without_flores(monkeypatch):
    monkeypatch.setattr("tokstat.extend.neighbours.is_flores_here", lambda: False)


def test_the_penalty_is_the_probability_that_new_tokens_take_or_the_loss_where_one_belongs(exported, direct):
    network, new = direct(exported("untied"))[0], range(260, 430)  # all but bytes, so that some occur
    replay = Replay.record(Model(open_checkpoint(exported("untied")), network), new, 24, 64, seed=0)
    expected, belongs = [], 0
    for window in replay.windows:
        found = network(torch.tensor([window.inputs])).logits[0].softmax(-1)
        kept = [row[id] if id in new else row[:260].sum() for row, id in zip(found, window.targets, strict=True)]
        expected.append(-torch.stack(kept).log().mean())
        belongs += any(id in new for id in window.targets)
    assert 0 < belongs < 24
    assert replay.loss(range(24), False).item() == pytest.approx(torch.stack(expected).mean().item(), rel=1e-4)


@pytest.fixture(scope="module")
def english_model(tiny, sample, tmp_path_factory):
    """A tiny model that has learned some English, and then got 30 Ukrainian tokens."""
    folder = tmp_path_factory.mktemp("english")
    options = {"train": "all", "learning_rate": 1e-2, "steps": 80, "held_out_segments": 1}
    assert "replay" not in tune(tiny("untied"), folder / "trained", languages="eng", **options).signature
    shutil.copytree(folder / "trained", folder / "base", ignore=shutil.ignore_patterns("extension"))
    tokstat.extend_tokenizer(folder / "base", {"ukr": sample("ukr_Cyrl")}, output=folder / "plan", tokens=30)
    tokstat.export_checkpoint(folder / "plan", folder / "base", folder / "model")
    return folder / "model"


@pytest.mark.parametrize("options", [{"row_rate": 0.3}, {"train": "lora", "learning_rate": 1e-2}], ids=["rows", "lora"])
def test_replay_keeps_english_nearer_to_the_base(options, english_model, tmp_path):
    held = tune(english_model, tmp_path / "held", steps=30, **options)
    free = tune(english_model, tmp_path / "free", steps=30, replay=0, **options)
    assert held.signature["replay"] == 1 and held.rows[-1]["bits_per_byte"] < held.rows[0]["bits_per_byte"]
    assert beside(held)["eng"]["change"] < beside(free)["eng"]["change"] / 2


def test_the_comparison_is_evaluates_on_text_that_was_not_replayed(tiny, exported, sample, tmp_path):
    rows = beside(tune(exported("untied"), tmp_path / "out"))
    assert list(rows) == ["ukr", "eng", "rus"] and [row["trained"] for row in rows.values()] == [True, False, False]
    for language in ("eng_Latn", "rus_Cyrl"):
        lines, row = sample(language)[1:16:2], rows[language[:3]]
        base, tuned = tokstat.evaluate([tiny("untied"), tmp_path / "out"], {language: lines}).rows
        assert row["reference_bits_per_byte"] == pytest.approx(base["bits_per_byte"], rel=1e-6)
        assert row["change"] == pytest.approx(tuned["bits_per_byte"] / base["bits_per_byte"] - 1, abs=1e-6)
        assert set(lines).isdisjoint(replayed_lines())


def test_flores_supplies_the_nearest_neighbours_when_it_is_here(exported, mirror, tmp_path, monkeypatch):
    monkeypatch.setattr("tokstat.extend.neighbours.is_flores_here", lambda: True)
    rows = tune(exported("untied"), tmp_path / "out").details["beside_base"][1:]
    assert {row["corpus"] for row in rows} == {"FLORES-200 devtest"}
    assert [row["language"][4:] for row in rows] == ["Latn"] + ["Cyrl"] * 5


def test_a_base_that_has_moved_is_asked_for(tiny, exported, tmp_path, caplog):
    base = shutil.copytree(tiny("untied"), tmp_path / "base")
    tokstat.export_checkpoint(exported("untied") / "extension", base, tmp_path / "model")
    moved = base.rename(tmp_path / "moved")
    assert beside(tune(tmp_path / "model", tmp_path / "one"))["eng"]["reference"] == "before tuning"
    assert "name it with --base" in caplog.text
    assert beside(tune(tmp_path / "model", tmp_path / "two", base=moved))["eng"]["reference"] == "base"


def test_the_summary_names_what_got_worse_and_the_fix_for_each(english_model, tmp_path):
    result = tune(english_model, tmp_path / "out", train="all", learning_rate=30.0)  # a rate that ruins the model
    summary, changes = " ".join(result.summary), {code: f"{row['change']:+.0%}" for code, row in beside(result).items()}
    assert f"trained on: Ukrainian ({changes['ukr']}). Train it for more" in summary
    assert f"worse in English ({changes['eng']}) and Russian ({changes['rus']}). To protect a language" in summary
