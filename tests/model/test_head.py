"""The loss in chunks must be the model's own loss, with the same gradients."""

import pytest
import torch
import transformers
from torch.nn.functional import cross_entropy

import tokstat
from tokstat.model import devices
from tokstat.model.head import Head

SIZES = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
DECODER = SIZES | {"num_key_value_heads": 2, "head_dim": 8, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("gemma2", DECODER | {"final_logit_softcapping": 0.05}),
        ("granite", DECODER | {"logits_scaling": 7.0}),
        ("cohere", DECODER),
        ("opt", SIZES | {"ffn_dim": 16, "word_embed_proj_dim": 8}),
        ("bert", SIZES),
        ("deberta-v2", SIZES | {"legacy": False}),
    ],
)
def test_chunks_give_the_models_own_loss_and_gradients(kind, settings, monkeypatch):
    monkeypatch.setattr("tokstat.model.head.CPU_LOGITS", 150)
    torch.manual_seed(0)
    auto = transformers.AutoModelForMaskedLM if "bert" in kind else transformers.AutoModelForCausalLM
    model, ids = (
        auto.from_config(transformers.AutoConfig.for_model(kind, **settings)).eval(),
        torch.randint(3, 50, (2, 7)),
    )
    expected = cross_entropy(model(ids).logits.flatten(0, 1), ids.flatten(), reduction="sum")
    head, seen = Head(model, 5), []

    def loss(chunk, logits):
        seen.append(len(logits))
        return cross_entropy(logits, ids.flatten()[chunk], reduction="sum")

    states = head.states({"input_ids": ids}, torch.ones_like(ids, dtype=torch.bool))
    found = head.total(loss, states)
    assert states.shape[-1] < 50 and seen == [3, 3, 3, 3, 2] and found.item() == pytest.approx(expected.item())
    ours, theirs = (torch.autograd.grad(one, list(model.parameters()), allow_unused=True) for one in (found, expected))
    assert all(one is other or torch.allclose(one, other, atol=1e-5) for one, other in zip(ours, theirs, strict=True))


@pytest.mark.parametrize(
    ("name", "train"), [("gemma", "rows"), ("untied", "lora"), ("gpt2", "all"), ("masked", "lora")]
)
def test_chunks_and_gradient_checkpointing_change_no_result(name, train, tiny, exported, tmp_path, monkeypatch):
    options = {"languages": "ukr", "limit": 20, "steps": 3, "length": 24, "train": train, "held_out_segments": 2}
    options |= {"teachers": tiny("tied", seed=1)} if name == "untied" else {}
    plain = tokstat.tune(exported(name), "sample", tmp_path / "plain", **options)
    monkeypatch.setattr("tokstat.model.head.CPU_LOGITS", 448 * 11)
    lean = tokstat.tune(exported(name), "sample", tmp_path / "lean", gradient_checkpointing=True, **options)
    before, after, other = (row["bits_per_byte"] for row in (*plain.rows, lean.rows[-1]))
    assert abs(other - after) < 0.01 * abs(after - before) and lean.signature == plain.signature


def test_the_batch_size_is_followed_and_changes_no_score(tiny, monkeypatch):
    sizes, states = [], Head.states
    monkeypatch.setattr(
        Head, "states", lambda head, inputs, wanted: sizes.append(len(wanted)) or states(head, inputs, wanted)
    )
    (fixed,) = tokstat.evaluate(tiny("gemma"), "sample", "eng", limit=7, batch_size=3).rows
    assert sizes[-3:] == [3, 3, 1]
    (usual,) = tokstat.evaluate(tiny("gemma"), "sample", "eng", limit=7).rows
    assert fixed["bits_per_byte"] == pytest.approx(usual["bits_per_byte"], rel=1e-6)


@pytest.mark.parametrize(
    ("device", "bf16", "stored", "scoring", "training"),
    [
        ("cuda", True, torch.bfloat16, torch.bfloat16, torch.bfloat16),
        ("cuda", False, torch.bfloat16, torch.float32, torch.float32),
        ("cuda", False, torch.float16, torch.float16, torch.float32),
        ("mps", True, torch.bfloat16, torch.float32, torch.float32),
        ("cpu", True, torch.float16, torch.float32, torch.float32),
    ],
)
def test_a_device_without_bf16_computes_in_float32(device, bf16, stored, scoring, training, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: bf16)
    assert [devices.working_dtype(torch.device(device), stored, mode) for mode in (False, True)] == [scoring, training]


def test_apples_gpu_is_used_unless_the_cpu_is_asked_for(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert devices.best_device().type == "mps"
    monkeypatch.setenv("TOKSTAT_DEVICE", "cpu")
    assert devices.best_device().type == "cpu"
