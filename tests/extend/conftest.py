import json
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

import tokstat
from tokstat.extend import folder as extension_folder
from tokstat.extend.plan import Plan, read_plan
from tokstat.store import sample_lines
from tokstat.tokenizer.ranks import write_ranks

QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@dataclass(frozen=True)
class Extension:
    folder: Path
    result: tokstat.Result
    plan: Plan
    base: object
    tokenizer: object


@pytest.fixture(scope="session")
def small(load, tmp_path_factory):
    """Small files cut from real vocabularies, in layouts that would be slow to test at full size."""
    folder = tmp_path_factory.mktemp("bases")

    def save(name, document):
        (folder / name).mkdir()
        (folder / name / "tokenizer.json").write_text(json.dumps(document))
        return folder / name

    def first_merges(size):
        document = load("gpt2").document
        vocab = {name: id for name, id in document["model"]["vocab"].items() if id < size}
        return document, document["model"] | {"vocab": vocab, "merges": document["model"]["merges"][: size - 256]}

    def byte_level():
        document, model = first_merges(3000)
        model["vocab"]["<|endoftext|>"] = 3000
        return save(
            "byte-level", document | {"model": model, "added_tokens": [document["added_tokens"][0] | {"id": 3000}]}
        )

    def qwen():
        """NFC, a pattern, the whole-word shortcut, and special tokens outside the model or only configured."""
        document, model = first_merges(3000)
        split = {"type": "Split", "pattern": {"Regex": QWEN_PATTERN}, "behavior": "Isolated", "invert": False}
        steps = [split, document["pre_tokenizer"] | {"use_regex": False}]
        names = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<tool_response>"]
        added = [document["added_tokens"][0] | {"id": id, "content": name} for id, name in enumerate(names, 3000)]
        path = save(
            "qwen",
            document
            | {"model": model | {"ignore_merges": True}, "added_tokens": added[:3], "normalizer": {"type": "NFC"}}
            | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}},
        )
        config = {
            "tokenizer_class": "Qwen2Tokenizer",
            "eos_token": "<|im_end|>",
            "chat_template": "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}",
            "added_tokens_decoder": {t["id"]: {k: v for k, v in t.items() if k != "id"} for t in added},
        }
        (path / "tokenizer_config.json").write_text(json.dumps(config))
        return path

    def ranks():
        (folder / "small.tiktoken").write_bytes(
            write_ranks({p: id for p, id in load("llama3").ranks.items() if id < 6000})
        )
        return folder / "small.tiktoken"

    def tekken():
        document = json.loads(load("tekken").source.path.read_bytes())
        document["vocab"] = document["vocab"][:5500]
        document["config"] |= {"num_vocab_tokens": 5500, "default_vocab_size": 6000}
        (folder / "small-tekken.json").write_text(json.dumps(document))
        return folder / "small-tekken.json"

    def unigram():
        document = load("t5").document
        model = document["model"] | {"vocab": document["model"]["vocab"][:3000]}
        return save("unigram", document | {"model": model, "added_tokens": document["added_tokens"][:3]})

    def wordpiece():
        document = load("mbert").document
        names = [name for name, id in document["model"]["vocab"].items() if id < 1500 or 10000 < id < 14000]
        names += [name for name in document["model"]["vocab"] if len(name) == 3 and "##" < name < "##\u0500"]
        vocab = {name: id for id, name in enumerate(dict.fromkeys(names))}
        return save("wordpiece", document | {"model": document["model"] | {"vocab": vocab}})

    makers = {"byte-level": byte_level, "qwen": qwen, "ranks": ranks, "unigram": unigram, "wordpiece": wordpiece}
    makers["small-tekken"] = tekken
    return cache(lambda name: load(makers[name](), "llama3") if name in makers else load(name))


@pytest.fixture(scope="session")
def extend(small, tmp_path_factory):
    """extend("mistral", "ukr_Cyrl", 200) learns from the sample, once for all tests."""
    import transformers  # noqa: F401 (once imported, the AutoTokenizer check needs no process of its own)

    @cache
    def run(name, language="ukr_Cyrl", tokens=200, **options):
        folder = tmp_path_factory.mktemp("extension") / "out"
        probes = extension_folder.probe_texts
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(extension_folder, "probe_texts", lambda *given: probes(*given)[::8])
            corpus = {language: sample_lines(language)}
            options |= {"first_id": 6000} if name == "ranks" and not options.get("replace") else {}
            result = tokstat.extend_tokenizer(small(name), corpus, output=folder, tokens=tokens, **options)
        own = next(
            filter(Path.exists, (folder / f for f in ("tokenizer.model", "tokenizer.tiktoken", "tekken.json"))), folder
        )
        return Extension(folder, result, read_plan(folder), small(name), tokstat.load_tokenizer(own, "llama3"))

    return run


@pytest.fixture
def corpus(sample, tmp_path):
    (tmp_path / "ukr.txt").write_text("\n".join(sample("ukr_Cyrl")), encoding="utf-8")
    return tmp_path / "ukr.txt"


@pytest.fixture
def run(small, corpus, tmp_path, monkeypatch, sample):
    """extend_tokenizer on a small base, with few probes and as if transformers were not installed."""
    monkeypatch.setattr(extension_folder, "probe_texts", lambda *_: sample("eng_Latn"))
    monkeypatch.setattr("tokstat.commands.extend.auto_encoder", nullcontext)
    defaults = {"base": small("byte-level"), "corpus": corpus, "output": tmp_path / "out", "tokens": 100}
    return lambda **options: tokstat.extend_tokenizer(**defaults | options)
