import pytest
import torch
import transformers
from peft import PeftConfig, get_peft_model
from safetensors.torch import load_file, save_file

from tokstat import TokstatError, export_checkpoint, extend_tokenizer, tune
from tokstat.extend.plan import read_plan

FLAN = "google/flan-t5-small"


def take_a_step(model, tokenizer, sources, targets, folder):
    pairs = [dict(tokenizer(source, text_target=target)) for source, target in zip(sources, targets, strict=True)]
    settings = {"max_steps": 1, "learning_rate": 1e-2, "save_strategy": "no", "use_cpu": True, "report_to": []}
    arguments = transformers.Seq2SeqTrainingArguments(folder, **settings)
    collator = transformers.DataCollatorForSeq2Seq(tokenizer)
    return transformers.Seq2SeqTrainer(model, arguments, collator, pairs).train().training_loss


@pytest.mark.parametrize("family", ["t5", "bart", "nllb"])
def test_old_ids_keep_their_logits_and_new_rows_come_from_their_pieces(family, tiny, reload, tmp_path):
    extension, folder = tiny(family)
    export_checkpoint(extension, folder, tmp_path / "out", init="mean")
    base, model = reload(folder).eval(), reload(tmp_path / "out").eval()
    ids = {"input_ids": torch.tensor([[5, 599, 300, 1]]), "decoder_input_ids": torch.tensor([[1, 7, 598]])}
    before, after = base(**ids).logits[0], model(**ids).logits[0]
    assert after.shape == (3, 640) and torch.allclose(after[:, :600], before, atol=1e-5)
    for token in read_plan(extension).tokens:  # a logit is linear in its row and its bias
        assert torch.allclose(after[:, token.id], before[:, list(token.pieces)].mean(-1), atol=1e-4)
    assert model.get_encoder().embed_tokens.weight is model.get_decoder().embed_tokens.weight


def test_every_stored_copy_of_the_shared_embedding_grows_and_a_different_one_is_refused(tiny, tensors, tmp_path):
    extension, folder = tiny("bart")
    stored, names = load_file(folder / "model.safetensors"), ["encoder", "decoder"]
    stored |= {f"model.{side}.embed_tokens.weight": stored["model.shared.weight"].clone() for side in names}
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    (row,) = export_checkpoint(extension, folder, tmp_path / "out").rows
    written = tensors(tmp_path / "out")
    assert all(written[f"model.{side}.embed_tokens.weight"].equal(written["model.shared.weight"]) for side in names)
    assert written["final_logits_bias"].shape == (1, 640) and row["added_parameters"] == 40 * 17
    assert load_file(tmp_path / "out/extension/new_rows.safetensors")["bias"].equal(
        written["final_logits_bias"][0, 600:]
    )

    stored["model.decoder.embed_tokens.weight"] += 1
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(TokstatError, match="several token embeddings"):
        export_checkpoint(extension, folder, tmp_path / "other")


@pytest.mark.parametrize("config", ["peft-rows", "peft-lora"])
@pytest.mark.parametrize("family", ["t5", "bart", "nllb"])
def test_the_peft_configs_train_the_new_rows_of_both_sides(family, config, tiny, reload, sample, tmp_path):
    export_checkpoint(*tiny(family), out := tmp_path / "out")
    tokenizer, lines = transformers.AutoTokenizer.from_pretrained(out), sample("ukr_Cyrl")[:4]
    before = reload(out).get_input_embeddings().weight
    model = get_peft_model(reload(out), PeftConfig.from_pretrained(out / "extension" / config))
    take_a_step(model, tokenizer, lines, lines, tmp_path / "run")
    merged = model.merge_and_unload()
    for side in (merged.get_encoder(), merged.get_decoder()):
        changed = (side.embed_tokens.weight != before).any(dim=1).nonzero().flatten().tolist()
        assert changed == list(range(600, 640))


def test_tune_names_the_trainer_to_use(tiny, tmp_path):
    result = export_checkpoint(*tiny("t5"), tmp_path / "out")
    assert "Seq2SeqTrainer" in result.summary[-1]
    with pytest.raises(TokstatError, match=r"is an encoder-decoder.*Seq2SeqTrainer"):
        tune(tmp_path / "out", "sample", tmp_path / "tuned", languages="ukr")


@pytest.mark.slow
def test_flan_t5_keeps_its_english_and_its_sentinels_and_takes_a_step(reload, sample, tmp_path):
    english, ukrainian = sample("eng_Latn"), sample("ukr_Cyrl")
    extend_tokenizer(FLAN, ukrainian, language="ukr", tokens=300, output=tmp_path / "plan")
    export_checkpoint(tmp_path / "plan", FLAN, out := tmp_path / "out")
    old, new = (transformers.AutoTokenizer.from_pretrained(name) for name in (FLAN, out))
    assert type(new) is type(old) and new("a <extra_id_0> b <extra_id_99>") == old("a <extra_id_0> b <extra_id_99>")
    assert new.unk_token_id in old(ukrainian[0])["input_ids"] and new.unk_token_id not in new(ukrainian[0])["input_ids"]

    base, model = transformers.AutoModelForSeq2SeqLM.from_pretrained(FLAN), reload(out)
    prompts = [f"{task}: {line}" for task in ("Translate to German", "Summarize") for line in english[:4]]
    inputs = new(prompts, padding=True, return_tensors="pt")
    assert inputs["input_ids"].tolist() == old(prompts, padding=True)["input_ids"]
    assert model.generate(**inputs, max_new_tokens=20).equal(base.generate(**inputs, max_new_tokens=20))

    before = model.lm_head.weight[32_100:].clone()
    assert 0 < take_a_step(model, new, english[:2], ukrainian[:2], tmp_path / "run") < 100
    assert not model.lm_head.weight[32_100:].equal(before)
