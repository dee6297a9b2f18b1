import json
import math
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file

import tokstat
from tokstat.corpus import Reading, open_corpus
from tokstat.model.checkpoints import open_checkpoint
from tokstat.model.objective import Objective
from tokstat.model.settings import Settings
from tokstat.model.student import load_student
from tokstat.model.training_text import read_training_text

TEMPLATE = (
    "<s>{% if tools %}[{{ tools[0].name }}]{% endif %}{% for m in messages %}"
    "{% if m.content == 'raise' %}{{ raise_exception('roles must alternate') }}{% endif %}"
    "{{ m.role }}: {{ m.content }}{% for call in m.tool_calls %}({{ call.name }}){% endfor %}</s>{% endfor %}"
)


def test_a_masked_model_trains_its_new_rows_and_reports_its_masked_loss(exported, direct, sample, tmp_path):
    line = sample("ukr_Cyrl")[0][:40]
    options = {"languages": "ukr", "steps": 20, "length": 500, "held_out": {"ukr": [line]}, "row_rate": 0.1}
    result = tokstat.tune(exported("masked"), "sample", out := tmp_path / "out", **options)
    assert result.signature["length"] == 62 and result.rows[-1]["bits_per_byte"] < result.rows[0]["bits_per_byte"]
    before, after = (load_file(folder / "model.safetensors") for folder in (exported("masked"), out))
    (name,) = [name for name in before if not before[name].equal(after[name])]
    assert (before[name] != after[name]).any(dim=1).nonzero().flatten().tolist() == list(range(400, 430))

    model, encode = direct(out, transformers.AutoModelForMaskedLM)
    ids, nats = torch.tensor([[0, *encode(line), 2]]), 0
    for first in range(1, 8):
        hidden = torch.zeros_like(ids, dtype=torch.bool)
        hidden[0, first:-1:7] = True
        nats += (
            model(ids.masked_fill(hidden, 3), labels=ids.masked_fill(~hidden, -100)).loss.item() * hidden.sum().item()
        )
    assert result.rows[-1]["bits_per_byte"] == pytest.approx(nats / math.log(2) / len(line.encode()), rel=1e-4)


def test_the_masked_loss_is_berts(tiny, direct):
    settings = Settings(train="all", learning_rate=1e-3)
    student = load_student(open_checkpoint(tiny("masked")), None, settings, torch.device("cpu"), random_weights=False)
    for module in student.network.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    objective, seen = Objective(student, None, 0.5), []
    states = objective.head.states
    objective.head.states = lambda inputs, wanted: seen.append((inputs["input_ids"], wanted)) or states(inputs, wanted)
    ids = torch.randint(4, 400, (100, 42))
    ids[:, 0], ids[:, -1] = 0, 2
    loss = objective(ids)["loss"]
    ((inputs, chosen),) = seen
    assert chosen.sum() == 600 and not chosen[:, [0, -1]].any() and inputs[~chosen].equal(ids[~chosen])
    assert (inputs[chosen] == 3).float().mean() == pytest.approx(0.8, abs=0.05)
    assert (inputs[chosen] == ids[chosen]).float().mean() == pytest.approx(0.1, abs=0.04)
    model = direct(tiny("masked"), transformers.AutoModelForMaskedLM)[0]
    assert loss.item() == pytest.approx(model(inputs, labels=ids.masked_fill(~chosen, -100)).loss.item(), rel=1e-4)


@pytest.fixture(scope="module")
def chat_model(exported, tmp_path_factory):
    folder = shutil.copytree(exported("untied"), tmp_path_factory.mktemp("chat") / "model")
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


def trained_text(model, records, tmp_path, **reading):
    (path := tmp_path / "chats.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    held_out = list(open_corpus(["nothing like it"]).batches())
    text = read_training_text(open_corpus(path, None, Reading(**reading)), open_checkpoint(model), 32, held_out)
    return transformers.AutoTokenizer.from_pretrained(model).decode(text.stream.tolist())


def turns(*texts):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": turns("Як справи?", "Добре.")},
        {"conversations": [{"from": "human", "value": "Як справи?"}, {"from": "gpt", "value": "Добре."}]},
        {"messages": json.dumps(turns("Як справи?", "Добре."))},
        {"messages": turns([{"type": "text", "text": "Як справи?"}], "Добре.")},
    ],
)
@pytest.mark.parametrize("reading", [{}, {"sample": 4, "normalize": "nfc"}])
def test_a_chat_in_any_layout_goes_through_the_template(record, reading, chat_model, tmp_path):
    assert (
        trained_text(chat_model, [record] * 2, tmp_path, **reading)
        == "user: Як справи?</s>assistant: Добре.</s><s>" * 2
    )


def test_the_system_prompt_and_tools_reach_the_template(chat_model, tmp_path):
    call = {"role": "assistant", "content": None, "tool_calls": [{"name": "sum"}]}
    messages = [
        *turns("Two and two?"),
        call,
        {"role": "tool", "content": "4"},
        {"role": "assistant", "content": "Four."},
    ]
    record = {"system": "Be brief.", "tools": [{"name": "sum"}], "messages": messages}
    expected = "[sum]system: Be brief.</s>user: Two and two?</s>assistant: (sum)</s>tool: 4</s>assistant: Four.</s><s>"
    assert trained_text(chat_model, [record], tmp_path) == expected


def test_a_chat_that_the_template_cannot_take_is_kept_as_text(chat_model, exported, tmp_path, caplog):
    records = [{"messages": turns("Hello there.", "Hi.")}, {"messages": turns("raise", "No.")}]
    assert (
        trained_text(chat_model, records, tmp_path)
        == "user: Hello there.</s>assistant: Hi.</s><s>raise</s><s>No.</s><s>"
    )
    assert "1 of 2 chats" in caplog.text and "line 2: roles must alternate" in caplog.text
    assert trained_text(exported("untied"), records[:1], tmp_path) == "Hello there.</s><s>Hi.</s><s>"
    assert "has no chat template" in caplog.text


def test_whole_chats_are_held_out_even_if_all_share_a_turn(chat_model, tiny, sample, tmp_path):
    lines = sample("ukr_Cyrl")[:30]
    (path := tmp_path / "chats.jsonl").write_text(
        "\n".join(json.dumps({"messages": turns("Ну?", line)}) for line in lines)
    )
    text = read_training_text(open_corpus(path), open_checkpoint(chat_model), 32, 50)
    trained, (held,) = (
        transformers.AutoTokenizer.from_pretrained(chat_model).decode(text.stream.tolist()),
        text.held_out,
    )
    assert trained.count("user: Ну?") == 27 and sorted(held.texts) == sorted(
        line for line in lines if line not in trained
    )
    result = tokstat.tune(chat_model, path, tmp_path / "out", steps=1, length=32, teachers=tiny("untied"))
    assert result.details["chats"] == 30
