"""Each check fails on a file with the fault that it looks for."""

import json
import sys
from copy import deepcopy
from dataclasses import replace

import pytest

import tokstat
from tokstat.extend.auto_tokenizer import auto_encoder
from tokstat.extend.verify import (
    VerificationError,
    probe_texts,
    verify_agreement,
    verify_auto_tokenizer,
    verify_file,
)
from tokstat.store import sample_lines
from tokstat.tokenizer.base import NewToken

TEXTS = sample_lines("eng_Latn") + sample_lines("ukr_Cyrl")


def swap_ids(document):
    vocab = document["model"]["vocab"]
    vocab["a"], vocab["b"] = vocab["b"], vocab["a"]


def reorder_merges(document):
    merges = document["model"]["merges"]
    merges.insert(0, "h e")
    merges.append("Ġ t")


FAULTS = {
    "of the base changed": swap_ids,
    "normalizer or pre-tokenizer changed": lambda document: document.update(normalizer=None),
    "is unreachable": lambda document: document["model"]["merges"].pop(),
    "got longer|changed its ids": reorder_merges,
    "ids, and the plan": lambda document: document["model"]["vocab"].update(extra=3204),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_damaged_file_fails(extend, tmp_path, message):
    extension = extend("qwen")
    document = deepcopy(extension.tokenizer.document)
    FAULTS[message](document)
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    with pytest.raises(VerificationError, match=message):
        verify_file(extension.plan, extension.base, tmp_path / "tokenizer.json", TEXTS)


def test_a_token_of_another_script_fails(extend):
    extension = extend("qwen")
    with pytest.raises(VerificationError, match="without the target script changed"):
        verify_file(
            replace(extension.plan, scripts=("Thai",)), extension.base, extension.folder / "tokenizer.json", TEXTS
        )


def encode_with_auto_tokenizer(folder, texts):
    with auto_encoder() as encode:
        return encode(folder, texts)


def test_formats_that_disagree_fail(extend):
    extension = extend("qwen")
    found = verify_file(extension.plan, extension.base, extension.folder / "tokenizer.json", TEXTS)
    with pytest.raises(VerificationError, match="its ids differ"):
        verify_agreement(found, replace(found, after=found.before))
    with pytest.raises(VerificationError, match="AutoTokenizer gives other ids"):
        verify_auto_tokenizer(replace(found, after=found.before), encode_with_auto_tokenizer(extension.folder, TEXTS))


def test_auto_tokenizer_gives_the_same_from_its_own_process(extend, monkeypatch):
    folder = extend("qwen").folder
    here = encode_with_auto_tokenizer(folder, TEXTS)
    monkeypatch.delitem(sys.modules, "transformers")
    assert encode_with_auto_tokenizer(folder, TEXTS) == here


def test_drift_from_a_shared_byte_prefix_is_reported(small, tmp_path):

    from tokstat.extend.plan import Plan, describe_base

    base = small("byte-level")
    lead, middle, last = pieces = base.ids(["々"]).tolist()[0]  # a Han character that shares two bytes with 。
    tokens = (
        NewToken(3001, "々".encode()[:2], (lead, middle), 2, (lead, middle)),
        NewToken(3002, "々".encode(), tuple(pieces), 2, (3001, last)),
    )
    plan = Plan(describe_base(base), tokens, None, ("Han",))
    plan.apply(base).save(tmp_path / "tokenizer.json")
    found = verify_file(plan, base, tmp_path / "tokenizer.json", ["はい。", "はい", "yes"])
    assert found.drift == [{"script": "Hiragana", "cause": "shared byte prefix", "changed": 1, "probes": 2}]
    assert "apart from the changed probes" in found.checks[-1]


def test_the_probes_cover_scripts_that_neither_the_sample_nor_the_base_has(extend):
    extension = extend("qwen")
    text = "".join(probe_texts(extension.plan, extension.base))
    for first, last in ((0xD80, 0xDFF), (0x13A0, 0x13FF), (0x1E900, 0x1E95F)):  # Sinhala, Cherokee, Adlam
        assert any(first <= ord(character) <= last for character in text)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("byte-level", "tokenizer.json"),
        ("unigram", "tokenizer.json"),
        ("wordpiece", "tokenizer.json"),
        ("mistral", "tokenizer.model"),
        ("ranks", "tokenizer.tiktoken"),
        ("small-tekken", "tekken.json"),
    ],
)
def test_each_format_passes_every_check_on_every_probe(small, sample, tmp_path, name, file):
    """The other tests leave out most probe texts, to save time."""
    import transformers  # noqa: F401 (once imported, the AutoTokenizer check needs no process of its own)

    first_id = 6000 if name == "ranks" else None
    corpus = {"ukr": sample("ukr_Cyrl")}
    details = tokstat.extend_tokenizer(small(name), corpus, output=tmp_path, tokens=100, first_id=first_id).details
    checks = details["checks"]
    assert file in details["files"] and checks["skipped"] == []
    assert checks["texts"] > len(sample_lines()) + 500
    assert any("AutoTokenizer" in check for check in checks["passed"])
    assert any("both formats" in check for check in checks["passed"]) == (file != "tokenizer.json")
