"""Tiny models in the layouts of real families: multimodal, with experts, and with state-space layers."""

import json
import math
import shutil
import tempfile

import pytest
import torch
import transformers
from peft import PeftConfig, get_peft_model
from safetensors.torch import load_file, save_file

import tokstat
from tokstat import TokstatError
from tokstat.model.checkpoints import open_checkpoint
from tokstat.model.inference import Model, generate_lines

MULTIMODAL = ["mistral3", "llava", "paligemma", "gemma3", "qwen2_5_vl", "qwen3_vl", "qwen3_5", "llama4"]
INFINITE = ["falcon_h1", "granitemoehybrid", "nemotron_h", "mamba2"]
FAMILIES = [*MULTIMODAL, *INFINITE, "llama4_text", "mixtral", "phimoe"]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def tune(folder, output, train, **options):
    rate = None if train == "rows" else 3e-3
    settings = {"languages": "ukr", "limit": 10, "steps": 3, "length": 16, "batch_size": 2, "learning_rate": rate}
    return tokstat.tune(folder, "sample", output, train=train, **settings | options)


def load(folder):
    """Load a model with the class that saved it, and check that no tensor is missing or left over."""
    kind = getattr(transformers, json.loads((folder / "config.json").read_bytes())["architectures"][0])
    model, problems = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not any(problems.values()), problems
    return model.eval()


def changed(before, after):
    """Name the tensors in which a byte differs. Both folders must have the same files, tensors, shapes and types."""
    shards = sorted(path.name for path in before.glob("*.safetensors"))
    assert shards == sorted(path.name for path in after.glob("*.safetensors"))
    names = set()
    for shard in shards:
        old, new = load_file(before / shard), load_file(after / shard)
        assert {k: (v.shape, v.dtype) for k, v in old.items()} == {k: (v.shape, v.dtype) for k, v in new.items()}
        names |= {k for k in old if not torch.equal(*(side[k].flatten().view(torch.uint8) for side in (old, new)))}
    return names


@torch.no_grad()
def bits_per_byte(folder, text):
    """Score a text one prefix at a time, so that the model cannot see what it predicts."""
    model, tokenizer = load(folder), transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    ids, nats = [0, *tokenizer(text, add_special_tokens=False)["input_ids"]], 0
    for place in range(1, len(ids)):
        inputs = {"input_ids": torch.tensor([ids[:place]])}
        if model.config.model_type == "paligemma":  # all of it is the answer, and none the prompt
            inputs["token_type_ids"] = torch.ones_like(inputs["input_ids"])
            inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
            model.set_attn_implementation("eager")
        nats -= model(**inputs, use_cache=False).logits[0, -1].log_softmax(-1)[ids[place]].item()
    return nats / math.log(2) / len(text.encode())


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_is_scored_by_its_text_model(name, exported):
    (row,) = tokstat.evaluate(exported(name), {"ukr": ["Добрий день"]}).rows
    assert row["bits_per_byte"] == pytest.approx(bits_per_byte(exported(name), "Добрий день"), rel=1e-4)


@pytest.mark.parametrize("train", ["rows", "lora", "all"])
@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_is_tuned_and_keeps_every_tensor(name, train, exported, tmp_path):
    result = tune(exported(name), out := tmp_path / "out", train)
    names = changed(exported(name), out)
    assert any("embed" in name for name in names)
    assert any(".layers." in name for name in names) == (train != "rows")
    assert not any("vis" in name or "projector" in name for name in names)
    assert (out / "config.json").read_bytes() == (exported(name) / "config.json").read_bytes()
    assert type(load(out)) is type(load(exported(name)))
    assert result.rows[0]["bits_per_byte"] != result.rows[-1]["bits_per_byte"]
    # A second run starts from the figure that the first ended on.
    again = tune(out, tmp_path / "again", "rows", steps=1)
    assert again.rows[0]["bits_per_byte"] == pytest.approx(result.rows[-1]["bits_per_byte"], rel=1e-5)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_exported_lora_config_steps_and_merges(name, exported):
    model = get_peft_model(load(exported(name)), PeftConfig.from_pretrained(exported(name) / "extension/peft-lora"))
    ids = torch.arange(395, 410)[None]
    before = model(input_ids=ids, use_cache=False).logits
    before.log_softmax(-1)[0, :, 400].sum().backward()
    torch.optim.SGD([weight for weight in model.parameters() if weight.requires_grad], 0.01).step()
    after = model(input_ids=ids, use_cache=False).logits
    assert not torch.allclose(before, after, atol=1e-3)
    torch.testing.assert_close(
        model.merge_and_unload()(input_ids=ids, use_cache=False).logits, after, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("name", ["mistral3", "paligemma", "qwen2_5_vl", "falcon_h1"])
def test_a_line_is_continued_in_a_batch_as_it_is_alone(name, tiny):
    checkpoint = open_checkpoint(tiny(name))
    network, prompts = checkpoint.load(torch.device("cpu")), [[0, 50, 60, 70, 80, 90], [0, 300, 310]]
    alone = [generate_lines(Model(checkpoint, network), [prompt], [6])[0] for prompt in prompts]
    assert generate_lines(Model(checkpoint, network), prompts, [6, 6]) == alone


@pytest.mark.parametrize("name", ["mistral3", "qwen3_5"])
def test_a_multimodal_base_teaches_its_export(name, tiny, exported, tmp_path, caplog):
    tune(exported(name), tmp_path / "out", "rows", teachers=tiny(name))
    assert "the student's own base" in caplog.text


@pytest.mark.parametrize("train", ["rows", "lora", "all"])
def test_tensors_that_transformers_does_not_load_keep_their_bytes_shards_and_types(train, exported, tmp_path):
    folder = shutil.copytree(exported("tied"), tmp_path / "model")
    stored = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    stored["model.norm.weight"] = stored["model.norm.weight"].float() + 1e-4  # bf16 cannot hold these values
    further = {"mtp.fc.weight": torch.randn(32, 64), "mtp.steps": torch.tensor(3)}
    further["lm_head.weight"] = stored["model.embed_tokens.weight"].clone()
    shards = {"a.safetensors": stored, "b.safetensors": further}
    for file, tensors in shards.items():
        save_file(tensors, folder / file, {"format": "pt"})
    index = {"metadata": {}, "weight_map": {name: file for file, tensors in shards.items() for name in tensors}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))

    tune(folder, out := tmp_path / "out", train)
    names = changed(folder, out)
    assert not any(name.startswith("mtp") for name in names)
    assert ("model.norm.weight" in names) == (train == "all")
    model = transformers.AutoModelForCausalLM.from_pretrained(out)
    assert "lm_head.weight" in names and model.lm_head.weight is model.model.embed_tokens.weight


def test_weights_stored_without_the_base_models_prefix_are_tuned_in_place(exported, tmp_path):
    folder = shutil.copytree(exported("gpt2"), tmp_path / "model")  # as the published GPT-2 stores them
    stored = {k.removeprefix("transformer."): v.clone() for k, v in load_file(folder / "model.safetensors").items()}
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    tune(folder, tmp_path / "out", "lora")
    assert {"wte.weight", "h.0.attn.c_attn.weight"} <= changed(folder, tmp_path / "out")


@pytest.mark.parametrize("name", INFINITE)
def test_infinity_in_a_config_is_read_in_both_of_its_spellings(name, tiny, tmp_path):
    text = (tiny(name) / "config.json").read_text()
    assert "Infinity" in text
    folder = shutil.copytree(tiny(name), tmp_path / "bare")
    bare = json.loads(text, object_hook=lambda found: float(found["__float__"]) if "__float__" in found else found)
    (folder / "config.json").write_text(json.dumps(bare))
    assert [open_checkpoint(path).config.time_step_limit[1] for path in (tiny(name), folder)] == [math.inf] * 2


def test_a_student_starts_from_a_config_that_holds_infinity(tiny, tmp_path):
    tune(tiny("tied"), tmp_path / "out", "all", from_config=tiny("mamba2"))
    assert load(tmp_path / "out").config.time_step_limit[1] == math.inf


@pytest.mark.parametrize("whole", [False, True])
def test_a_student_starts_from_a_multimodal_config(whole, tiny, tmp_path):
    (tmp_path / "small.json").write_text('{"num_hidden_layers": 1}')
    config = tiny("mistral3") if whole else tmp_path / "small.json"
    tune(tiny("mistral3"), out := tmp_path / "out", "all", from_config=config)
    assert load(out).config.model_type == ("mistral3" if whole else "mistral")
    assert tempfile.gettempdir() not in (out / "config.json").read_text()


def test_a_model_that_sees_what_it_predicts_is_refused(tiny, tmp_path):
    path = shutil.copytree(tiny("gemma"), tmp_path / "model") / "config.json"
    changes = {"model_type": "gemma", "use_bidirectional_attention": True}
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(TokstatError, match="reads text in both directions"):
        tokstat.evaluate(path.parent, "sample", "eng")


@pytest.mark.parametrize("name", FAMILIES)
def test_the_head_runs_apart_from_the_body_so_that_logits_come_in_chunks(name, tiny):
    checkpoint, ids = open_checkpoint(tiny(name)), torch.tensor([[0, 9, 8]])
    head = Model(checkpoint, checkpoint.load(torch.device("cpu"))).head
    assert head.states({"input_ids": ids}, ids >= 0).shape == (3, 32)
