import json
import re

import pytest
from huggingface_hub import ModelCard
from safetensors.torch import load_file, save_file

import tokstat
from tokstat import TokstatError, export_checkpoint

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
BASE_CARD = "---\nlicense: other\nlicense_name: own-terms\nlicense_link: LICENSE\nlanguage:\n- en\n- no\n---\n# Base\n"


def tune(folder, output, corpus="sample"):
    return tokstat.tune(folder, corpus, output, languages="ukr", limit=10, steps=1, length=8, held_out_segments=2)


def test_the_tuned_card_has_the_licence_languages_history_figures_and_signature(tiny, tmp_path):
    extension, model = tiny()
    (model / "README.md").write_text(BASE_CARD)
    exported = export_checkpoint(extension, model, tmp_path / "out")
    assert "needs training before use" in ModelCard.load(tmp_path / "out/README.md").text
    result = tune(tmp_path / "out", tmp_path / "tuned")
    card = ModelCard.load(tmp_path / "tuned/README.md")
    assert (card.data.license, card.data.license_name, card.data.license_link) == ("other", "own-terms", "LICENSE")
    assert (card.data.language, card.data.base_model) == (["en", "no", "uk"], None)
    assert "1. Added 40 tokens for Ukrainian" in card.text and "2. Trained the new tokens' rows on 32" in card.text
    assert "needs training" not in card.text
    assert all(f"| {row['bits_per_byte']:.3f} |" in card.text for row in result.details["beside_base"])
    assert f"| {exported.details['token_counts'][0]['tokens_after']:,} |" in card.text
    assert json.loads(re.search(r"```json(.*?)```", card.text, re.DOTALL)[1]) == result.signature


def test_no_file_holds_a_local_path_and_a_users_text_stays_text(tiny, sample, tmp_path):
    extension, model = tiny()
    (corpus := tmp_path / "<img src=x>.txt").write_text("\n".join(sample("ukr_Cyrl")), "utf-8")
    export_checkpoint(extension, model, tmp_path / "out")
    tune(tmp_path / "out", tmp_path / "tuned", corpus)
    export_checkpoint(tmp_path / "tuned", model, tmp_path / "carried")
    tokstat.trim_tokenizer(model, corpus, tmp_path / "small")
    export_checkpoint(tmp_path / "small", model, tmp_path / "trimmed")
    for name in ("out", "tuned", "carried", "small", "trimmed"):
        for path in filter(lambda path: path.is_file(), (tmp_path / name).rglob("*")):
            assert str(tmp_path.parent).encode() not in path.read_bytes(), path
    card = (tmp_path / "tuned/README.md").read_text("utf-8")
    assert r"\<img src=x\>" in card and "<img src=x>" not in card and "states no licence" in card


@pytest.mark.parametrize("family", ["llama", "bert", "bart"])
def test_the_cards_python_example_runs(family, tiny, tmp_path, capsys):
    export_checkpoint(*tiny(family), out := tmp_path / "out")
    example = re.search(r"```python(.*?)```", (out / "README.md").read_text("utf-8"), re.DOTALL)[1]
    capsys.readouterr()
    exec(example.replace('"MODEL"', repr(str(out))))
    assert capsys.readouterr().out.strip()


def test_a_card_that_cannot_be_read_stops_nothing(tiny, tmp_path, caplog):
    extension, model = tiny()
    (model / "README.md").write_text("---\nlicense: [\n---\n")
    export_checkpoint(extension, model, tmp_path / "out")
    assert "will state no licence" in caplog.text and ModelCard.load(tmp_path / "out/README.md").data.license is None


@pytest.mark.parametrize(
    "change",
    [{"version": 2}, {"gguf": {"status": "needs_script", "known_hash": '"; import os #'}}, {"token_counts": [{}]}],
)
def test_a_damaged_record_is_refused_before_training(change, tiny, tmp_path):
    export_checkpoint(*tiny(), tmp_path / "out")
    path = tmp_path / "out/extension/origin.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(TokstatError, match=r"origin\.json"):
        tune(tmp_path / "out", tmp_path / "tuned")


@pytest.mark.slow
def test_a_hub_base_is_named_with_its_licence(sample, tmp_path):
    tokstat.trim_tokenizer(SMOLLM2, {"ukr": sample("ukr_Cyrl")}, tmp_path / "small")
    export_checkpoint(tmp_path / "small", SMOLLM2, tmp_path / "out")
    data = ModelCard.load(tmp_path / "out/README.md").data
    assert (data.base_model, data.license, data.language) == (SMOLLM2, "apache-2.0", ["uk"])


def test_a_sentence_encoder_saved_without_its_head_is_not_offered_for_filling_masks(tiny, tmp_path):
    extension, model = tiny("bert")
    weights = {name: values for name, values in load_file(model / "model.safetensors").items() if "cls." not in name}
    save_file(weights, model / "model.safetensors", {"format": "pt"})
    (model / "modules.json").write_text("[]")
    assert "its own task" in export_checkpoint(extension, model, tmp_path / "out").summary[-1]
    card = ModelCard.load(tmp_path / "out/README.md")
    assert card.data.pipeline_tag == "sentence-similarity" and "AutoModel.from_pretrained" in card.text
