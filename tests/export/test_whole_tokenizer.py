"""A model takes another tokenizer. Expected ids come from `tokenizers` and `AutoTokenizer`."""

import json
import shutil
from functools import cache

import pytest
import torch
from tokenizers import Tokenizer
from transformers import AutoTokenizer, GenerationConfig

import tokstat
from tokstat import TokstatError, export_checkpoint

TEMPLATE = "{% for m in messages %}<|turn|>{{ m.role }}<think>{{ m.content }}</s>{% endfor %}"


@pytest.fixture(autouse=True)
def few_probes(sample, monkeypatch):
    monkeypatch.setattr("tokstat.export.whole_tokenizer.probe_texts", lambda *_: sample("ukr_Cyrl")[:4])


@pytest.fixture(scope="module")
def fresh(sample, tmp_path_factory):
    """A tokenizer of 500 tokens whose special tokens have other names and ids than the tiny models'."""

    @cache
    def make(algorithm):
        folder = tmp_path_factory.mktemp(f"fresh-{algorithm}")
        text = {"ukr": sample("ukr_Cyrl"), "eng": sample("eng_Latn")[:30]}
        special = ["<own>", "[UNK]", "<|eos|>", "[PAD]", "<|bos|>"]
        tokstat.train_tokenizer(text, folder, algorithm=algorithm, vocab_size=500, special_tokens=special)
        return folder

    return make


def update(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def sources(folder):
    return json.loads((folder / "extension/row_map.json").read_bytes())["sources"]


def test_shared_tokens_keep_their_rows_and_others_start_from_their_pieces(tiny, fresh, tensors, reload, tmp_path):
    _, model = tiny("llama")
    (row,) = export_checkpoint(fresh("bpe"), model, out := tmp_path / "out", init="mean").rows
    old, new = (Tokenizer.from_file(str(folder / "tokenizer.json")) for folder in (model, out))
    before, after = tensors(model), tensors(out)
    shared = 0
    for name, id in new.get_vocab().items():
        pieces = [old.token_to_id(name)] if name in old.get_vocab() else [one.id for one in old.model.tokenize(name)]
        shared += name in old.get_vocab()
        for matrix in ("model.embed_tokens.weight", "lm_head.weight"):
            expected = before[matrix].mean(0) if name in ("<own>", "[UNK]") else before[matrix][pieces].mean(0)
            assert torch.allclose(after[matrix][id], expected, atol=1e-6), name
    assert (row["kept_tokens"], row["new_tokens"], row["rows"]) == (shared, 500 - shared, 512)
    assert reload(out).config.vocab_size == 512 and row["needs_training"]


@pytest.mark.parametrize("algorithm", ["bpe", "unigram", "wordpiece"])
@pytest.mark.parametrize("family", ["qwen2", "bert", "xlm-r", "t5"])
def test_any_kind_of_tokenizer_fits_any_kind_of_model(family, algorithm, tiny, fresh, reload, sample, tmp_path):
    _, model = tiny(family)
    export_checkpoint(fresh(algorithm), model, out := tmp_path / "out")
    given, old, new = (AutoTokenizer.from_pretrained(folder) for folder in (fresh(algorithm), model, out))
    lines = sample("ukr_Cyrl")[:6] + sample("eng_Latn")[:6]
    assert list(map(new.tokenize, lines)) == list(map(given.tokenize, lines))
    assert new.special_tokens_map == old.special_tokens_map
    assert new.convert_ids_to_tokens(new("", "")["input_ids"]) == old.convert_ids_to_tokens(old("", "")["input_ids"])
    stored = Tokenizer.from_file(str(model / "tokenizer.json"))
    for id, source in enumerate(sources(out)):
        text, spelled = new.decode([id]), stored.decode(source if isinstance(source, list) else [source], False)
        if id not in new.added_tokens_decoder and text.strip("# ").isalpha() and "[UNK]" not in spelled:
            assert spelled.replace("#", "").replace(" ", "") == text.strip("# ")
    ids = torch.tensor([new(lines[0])["input_ids"]])
    assert reload(out)(input_ids=ids, labels=ids).loss.isfinite()


def test_the_chat_template_and_every_id_in_the_configs_follow(tiny, fresh, tensors, tmp_path):
    _, model = tiny("llama", rows=640)
    old = AutoTokenizer.from_pretrained(model)
    old.add_tokens(["<|turn|>"], special_tokens=True)
    old.add_tokens(["<think>", "unneeded"])
    old.chat_template = TEMPLATE
    old.save_pretrained(model)
    the, greek = old.convert_tokens_to_ids("Ġthe"), old("και", add_special_tokens=False)["input_ids"][0]
    settings = {"eos_token_id": [1, 600], "suppress_tokens": [greek, the], "bad_words_ids": [[the, 600], [the, greek]]}
    update(model / "generation_config.json", **settings, sequence_bias=[[[the], -2.0]])
    summary = " ".join(export_checkpoint(fresh("bpe"), model, out := tmp_path / "out").summary)
    assert "<|eos|> is now </s>" in summary and "added at the end: <|turn|>, <think>" in summary

    new, generation = AutoTokenizer.from_pretrained(out), GenerationConfig.from_pretrained(out)
    chat = new.convert_ids_to_tokens(new.apply_chat_template([{"role": "user", "content": "і"}])["input_ids"])
    assert (chat[0], chat[-3], chat[-1]) == ("<|turn|>", "<think>", "</s>") and "unneeded" not in new.get_vocab()
    start, end, turn, pad, the = new.convert_tokens_to_ids(["<s>", "</s>", "<|turn|>", "<pad>", "Ġthe"])
    config = json.loads((out / "config.json").read_bytes())
    assert [config[f"{role}_token_id"] for role in ("bos", "eos", "pad")] == [start, end, pad] == [4, 3, 2]
    assert (generation.eos_token_id, generation.suppress_tokens) == ([end, turn], [the])
    assert (generation.bad_words_ids, generation.sequence_bias) == ([[the, turn]], [[[the], -2.0]])
    assert new("a")["input_ids"][0] == start
    before, after = (tensors(folder)["lm_head.weight"] for folder in (model, out))
    assert after[[start, end, turn]].equal(before[[0, 1, 600]])


def test_a_model_that_counts_positions_from_the_pad_id_reads_shared_tokens_as_before(tiny, fresh, reload, tmp_path):
    _, model = tiny("xlm-r")
    result = export_checkpoint(fresh("unigram"), model, out := tmp_path / "out")
    assert "Ids 2 and 3 were swapped" in " ".join(result.summary)
    kept = {id: source for id, source in enumerate(sources(out)) if isinstance(source, int)}
    ids = [*list(kept)[-6:], 2, 2]
    states = [
        reload(folder).eval().roberta(torch.tensor([row])).last_hidden_state
        for folder, row in ((out, ids), (model, [kept[id] for id in ids]))
    ]
    assert states[0].equal(states[1])


def test_what_cannot_work_is_refused_and_leaves_nothing(tiny, fresh, tmp_path):
    extension, model = tiny("llama")
    export_checkpoint(extension, model, extended := tmp_path / "extended")
    export_checkpoint(fresh("bpe"), model, adopted := tmp_path / "adopted")
    tokstat.extend_tokenizer(adopted, "sample", languages="ell", tokens=5, output=tmp_path / "greek")
    odd = shutil.copytree(model, tmp_path / "odd")
    update(odd / "config.json", image_token_id=599)
    for source, base, message in [
        (fresh("bpe"), extended, "untrained export, and its new rows would be taken for trained ones"),
        (tmp_path / "greek", adopted, "untrained export"),
        (adopted, model, "no trained rows to carry over"),
        (fresh("bpe"), odd, "sets image_token_id to 599, and the new tokenizer lacks that token"),
    ]:
        with pytest.raises(TokstatError, match=message):
            export_checkpoint(source, base, tmp_path / "out")
        assert not list(tmp_path.glob("*out*"))


@pytest.mark.parametrize("change", [{"version": 2}, {"sources": [0, [9999]]}, {"fingerprint": "0"}])
def test_a_damaged_row_map_stops_tune(change, tiny, fresh, tmp_path):
    export_checkpoint(fresh("bpe"), tiny("llama")[1], out := tmp_path / "out")
    update(out / "extension/row_map.json", **change)
    with pytest.raises(TokstatError, match=r"row_map\.json"):
        tokstat.tune(out, "sample", tmp_path / "tuned", languages="ukr", steps=1)


def test_berts_mask_takes_the_space_that_the_masked_token_has(tiny, fresh, tmp_path):
    export_checkpoint(fresh("bpe"), tiny("bert")[1], tmp_path / "out")
    new = AutoTokenizer.from_pretrained(tmp_path / "out")
    ids = new("of the of")["input_ids"]
    assert new("of [MASK] of")["input_ids"] == [new.mask_token_id if new.decode(id) == " the" else id for id in ids]


@pytest.mark.slow
def test_mistrals_tokenizer_puts_no_space_into_another_models_chat_template(tiny, load, sample, tmp_path):
    _, model = tiny("llama")
    (model / "chat_template.jinja").write_text(
        "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    )
    export_checkpoint("mistral", model, tmp_path / "out")
    new, lines = AutoTokenizer.from_pretrained(tmp_path / "out"), sample("ukr_Cyrl")
    ids = new.apply_chat_template([{"role": "user", "content": "Hi"}])["input_ids"]
    assert new.convert_ids_to_tokens(ids) == ["<s>", "user", "<0x0A>", "Hi", "</s>"]
    assert new(lines, add_special_tokens=False)["input_ids"] == load("mistral").ids(lines).tolist()
