"""What tokstat 0.1 wrote still opens, and gives the same results. See the README in fixtures/release-0.1."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import transformers  # noqa: F401 (once it is imported, the AutoTokenizer check needs no process of its own)
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import tokstat

NEW_IDS = list(range(300, 320))


@pytest.fixture(autouse=True)
def release(tmp_path, monkeypatch):
    """Work in a copy of the fixtures, where the plan finds its base under the name `model`."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "fixtures" / "release-0.1", tmp_path / "release"))


def read(path):
    return json.loads(Path(path).read_bytes())


def assert_same_rows(result, stored):
    """Every stored value must come out again. Newer versions add keys, and compute intervals by another method."""
    for row, old in zip(result.rows, stored["results"], strict=True):
        for key, value in old.items():
            if not key.endswith(("_low", "_high")):
                assert row[key] == (pytest.approx(value, rel=1e-5) if isinstance(value, float) else value), key


def test_the_tokenizer_and_its_extension_measure_as_they_did():
    result, stored = tokstat.compare("ukr", ["tokenizer", "extension"], "sample"), read("compare.json")
    assert_same_rows(result, stored)
    assert result.signature.items() >= (stored["signature"] | {"tokstat": tokstat.__version__}).items()


def test_the_plan_is_cut_to_its_first_tokens():
    tokstat.extend_tokenizer(plan="extension", tokens=8, output="cut")
    whole, cut = (Tokenizer.from_file(f"{folder}/tokenizer.json").get_vocab() for folder in ("extension", "cut"))
    assert cut == {token: id_ for token, id_ in whole.items() if id_ < 308}
    assert [token["id"] for token in read("cut/plan.json")["tokens"]] == NEW_IDS[:8]


def test_the_plan_exports_to_the_same_weights_and_tokenizer():
    tokstat.export_checkpoint("extension", "model", "again")
    for name in ("model.safetensors", "extension/new_rows.safetensors"):
        np.testing.assert_equal(load_file(f"again/{name}"), load_file(f"export/{name}"))
    for name in ("tokenizer.json", "config.json", "extension/export.json"):
        assert read(f"again/{name}") == read(f"export/{name}")


def test_the_export_is_tuned_in_its_new_rows_only():
    tokstat.tune("export", "sample", "again", languages="ukr", steps=2, length=16, batch_size=2)
    before, after = (load_file(f"{folder}/model.safetensors") for folder in ("export", "again"))
    changed = {name for name in before if (before[name] != after[name]).any()}
    assert changed == {"model.embed_tokens.weight", "lm_head.weight"}
    assert np.flatnonzero((before["lm_head.weight"] != after["lm_head.weight"]).any(axis=1)).tolist() == NEW_IDS


def test_the_export_is_recognised_as_untrained_when_it_is_extended_again():
    tokstat.extend_tokenizer("export", "sample", languages="ell", tokens=5, output="greek")
    (row,) = tokstat.export_checkpoint("greek", "export", "again").rows
    assert (row["new_tokens"], row["untrained_tokens"]) == (5, 25)


def test_the_tuned_checkpoint_scores_as_it_did():
    assert_same_rows(tokstat.evaluate("tuned", "sample", "ukr", limit=4), read("evaluate.json"))


def test_the_tuned_checkpoint_is_tuned_further_and_its_rows_are_carried_to_another_model():
    tokstat.tune("tuned", "sample", "again", languages="ukr", steps=1, length=16, held_out_segments=1)
    assert "Trained the new tokens' rows" in Path("again/README.md").read_text("utf-8")
    tokstat.export_checkpoint("tuned", "model", "carried")
    np.testing.assert_equal(load_file("carried/model.safetensors"), load_file("tuned/model.safetensors"))
