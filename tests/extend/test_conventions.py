"""Under AutoTokenizer, an extension or an export has the roles, framing, padding and chat templates of its base."""

import json
import shutil
from contextlib import nullcontext

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, MBart50Tokenizer, NllbTokenizer
from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES, tokenizer_class_from_name

import tokstat
from tokstat import TokstatError
from tokstat.export.base_model import copy_companions, open_model
from tokstat.export.tokenizer import write_tokenizer
from tokstat.extend.auto_tokenizer import auto_encoder, describe
from tokstat.extend.conventions import read_conventions
from tokstat.extend.plan import read_plan
from tokstat.extend.verify import VerificationError, verify_conventions
from tokstat.store import sample_lines
from tokstat.tokenizer.json_parts import Framing
from tokstat.tokenizer.roles import known_classes, roles_in

CHAT = "{{ bos_token }}{% for m in messages %}[{{ m.role }}] {{ m.content }}{{ eos_token }} {% endfor %}"
UKRAINIAN, ENGLISH = sample_lines("ukr_Cyrl"), sample_lines("eng_Latn")


@pytest.fixture(autouse=True)
def few_probes(monkeypatch):
    for module in ("folder", "verify"):
        monkeypatch.setattr(f"tokstat.extend.{module}.probe_texts", lambda *_: UKRAINIAN[:4] + ENGLISH[:4])


@pytest.fixture(params=["asked", "absent"])
def transformers(request, monkeypatch):
    """tokstat with transformers, and as if it were not installed."""
    if request.param == "absent":
        for module in ("commands.extend", "export.tokenizer"):
            monkeypatch.setattr(f"tokstat.{module}.auto_encoder", nullcontext)
    return request.param


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    """A SentencePiece model of 700 pieces with Llama's settings, and with the HTML tag <b> as a piece."""
    prefix = tmp_path_factory.mktemp("pieces") / "base"
    SentencePieceTrainer.train(
        sentence_iterator=iter(ENGLISH + sample_lines("rus_Cyrl")),
        model_prefix=prefix,
        model_type="bpe",
        vocab_size=700,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        user_defined_symbols=["<b>"],
        minloglevel=2,
    )
    return prefix.with_suffix(".model")


def folder_with(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict | str):
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        else:
            shutil.copy(content, folder / name)
    return folder


def extend(base, output, **options):
    return tokstat.extend_tokenizer(base, UKRAINIAN, language="ukr", tokens=20, output=output, **options)


def export(extension, base, output):
    """The tokenizer's half of an export, which needs no weights."""
    output.mkdir()
    model = open_model(base)
    copy_companions(model, output)
    model.copy(["config.json"], output)
    write_tokenizer(read_plan(extension), model, output, None)
    return output


def behaviour(folder, asked=True):
    loaded = AutoTokenizer.from_pretrained(folder)
    found = {
        "roles": {role: (name, loaded.convert_tokens_to_ids(name)) for role, name in loaded.special_tokens_map.items()},
        "special": asked and sorted(loaded.all_special_ids),
        "single": dict(loaded("The cat sat.")),
        "pair": dict(loaded("The cat sat.", "It ran.")),
        "side": loaded.padding_side,
        "padded": loaded.pad_token and dict(loaded(["The", "The cat sat."], padding=True)),
        "templates": loaded.chat_template,
    }
    if loaded.chat_template and asked:
        chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Good day"}]
        found["chat"] = loaded.apply_chat_template(chat)["input_ids"]
    return found


LLAMA = {"tokenizer_class": "LlamaTokenizer"}
ADDED = {"700": {"content": "<|end|>", "special": True}, "701": {"content": "<tool>", "special": False}}
FOLDERS = {
    "no flags": {"tokenizer_config.json": LLAMA},
    "eos and no bos": {"tokenizer_config.json": LLAMA | {"add_bos_token": False, "add_eos_token": True}},
    "both, and a pad": {
        "tokenizer_config.json": LLAMA
        | {"add_bos_token": True, "add_eos_token": True, "pad_token": "<unk>", "padding_side": "right"}
    },
    "templates": {
        "tokenizer_config.json": LLAMA | {"add_bos_token": True, "legacy": False},
        "chat_template.jinja": CHAT,
        "additional_chat_templates/tool_use.jinja": "tools" + CHAT,
    },
    "a new pad in the map": {
        "tokenizer_config.json": LLAMA | {"add_bos_token": True},
        "special_tokens_map.json": {"pad_token": {"content": "<pad>", "lstrip": False, "normalized": False}},
    },
    "the map overrides": {
        "tokenizer_config.json": LLAMA | {"pad_token": None, "chat_template": CHAT},
        "special_tokens_map.json": {"pad_token": "</s>", "additional_special_tokens": ["<x>", "<y>"]},
    },
    "added tokens": {
        "tokenizer_config.json": LLAMA
        | {"added_tokens_decoder": ADDED, "eos_token": "<|end|>", "add_eos_token": True, "chat_template": CHAT}
    },
    "older added tokens": {
        "tokenizer_config.json": LLAMA | {"pad_token": "[PAD]"},
        "added_tokens.json": {"[PAD]": 700},
    },
    "a renamed piece": {
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "added_tokens_decoder": {"3": {"content": "<|end|>", "special": True}},
            "eos_token": "<|end|>",
        }
    },
}


@pytest.mark.parametrize("case", FOLDERS)
def test_a_sentencepiece_folder_behaves_the_same_extended_and_exported(case, pieces, transformers, tmp_path):
    config = {"model_type": "llama", "vocab_size": 704}
    base = folder_with(tmp_path / "base", {"tokenizer.model": pieces, "config.json": config, **FOLDERS[case]})
    checks = extend(base, tmp_path / "extension").details["checks"]
    assert any("chat templates are the base's" in check for check in checks["passed"]) == (transformers == "asked")
    export(tmp_path / "extension", base, tmp_path / "export")
    # Only the class knows whether a space follows a special token, and whether user-defined pieces are special.
    expected = behaviour(base, asked=transformers == "asked")
    assert behaviour(tmp_path / "extension", asked=transformers == "asked") == expected
    assert behaviour(tmp_path / "export", asked=transformers == "asked") == expected


def test_a_piece_that_transformers_appends_again_is_not_reserved_twice(pieces, tmp_path, monkeypatch):
    def as_transformers_5_16(folder, texts):
        loaded = AutoTokenizer.from_pretrained(folder)
        if folder == base:
            loaded.add_tokens(["<b>"])
            assert loaded.convert_tokens_to_ids("<b>") == 700
        return describe(loaded) | {"ids": loaded(texts, add_special_tokens=False)["input_ids"] if texts else []}

    base = folder_with(tmp_path / "base", {"tokenizer.model": pieces, **FOLDERS["a renamed piece"]})
    monkeypatch.setattr("tokstat.commands.extend.auto_encoder", lambda: nullcontext(as_transformers_5_16))
    checks = extend(base, tmp_path / "out").details["checks"]
    assert read_plan(tmp_path / "out").tokens[0].id == 700
    assert "gives <b> another id" in checks["skipped"][0]


def test_a_file_named_in_its_models_folder_keeps_the_models_ids_and_roles(pieces, tmp_path):
    base = folder_with(tmp_path / "base", {"tokenizer.model": pieces, **FOLDERS["added tokens"]})
    extend(base / "tokenizer.model", tmp_path / "out")
    assert read_plan(tmp_path / "out").tokens[0].id == 702
    assert behaviour(tmp_path / "out") == behaviour(base)


@pytest.mark.parametrize(
    ("small_base", "model_type"), [("byte-level", "gpt2"), ("wordpiece", "bert"), ("unigram", "t5")]
)
def test_roles_that_a_repository_leaves_to_its_class_are_kept(small_base, model_type, small, transformers, tmp_path):
    files = {"tokenizer.json": small(small_base).source.path, "config.json": {"model_type": model_type}}
    base = folder_with(tmp_path / "base", files | {"tokenizer_config.json": {"do_lower_case": False, "extra_ids": 0}})
    extend(base, tmp_path / "out")
    assert behaviour(tmp_path / "out") == behaviour(base)


@pytest.mark.parametrize("name", known_classes())
def test_the_table_of_classes_is_what_transformers_does(name):
    defaults, kind = known_classes()[name], tokenizer_class_from_name(name)
    built = kind(extra_ids=0) if name == "T5Tokenizer" else kind()
    assert roles_in(defaults.config) == built.special_tokens_map
    assert defaults.config.get("padding_side", "right") == built.padding_side
    assert defaults.config.get("model_input_names", ["input_ids", "attention_mask"]) == built.model_input_names
    assert {TOKENIZER_MAPPING_NAMES[model_type] for model_type in defaults.model_types} <= {name}


GEMMA = {"bos_token": 2, "eos_token": 1, "pad_token": 0, "unk_token": 3, "mask_token": 4}
MISTRAL = {"bos_token": 1, "eos_token": 2, "unk_token": 0}
# From their own libraries: gemma 4.0.1, mistral-common 1.13.1, llama-models 0.3.0 and tiktoken.
ALIASES = {
    "gemma": GEMMA,
    "gemma3": GEMMA,
    "gemma4": GEMMA,
    "mistral": MISTRAL,
    "mistral-v3": MISTRAL,
    "tekken": MISTRAL | {"pad_token": 11},
    "llama3": {"bos_token": 128000, "eos_token": 128001, "pad_token": 128004},
    "llama4": {"bos_token": 200000, "eos_token": 200001, "pad_token": 200018},
    "gpt4": {"eos_token": 100257},
    "gpt4o": {"eos_token": 199999},
}


@pytest.mark.parametrize("alias", ALIASES)
def test_an_alias_has_its_makers_roles(alias, load, request):
    if alias.startswith("gpt4"):
        request.getfixturevalue("mirror")
    base = load(alias)
    found = read_conventions(base)
    expected = {role: base.vocabulary.pieces[id].decode() for role, id in ALIASES[alias].items()}
    assert roles_in(found.config) == expected
    assert found.framing == Framing.between(expected.get("bos_token"), None)


@pytest.mark.parametrize("alias", ["gpt2", "xlm-r", "mbert", "t5", "smollm2"])
@pytest.mark.slow
def test_an_alias_on_the_hub_has_its_repositorys_roles_without_transformers(alias, load):
    source = load(alias).source
    theirs = describe(AutoTokenizer.from_pretrained(source.repository, revision=source.revision))
    found = read_conventions(load(alias))
    assert roles_in(found.config) == theirs["roles"]
    assert found.framing == Framing(theirs["single"], theirs["pair"])
    assert found.config.get("chat_template") == theirs["chat_template"]
    assert found.first_free_id == theirs["size"]


def test_a_spelling_gives_no_role(small, tmp_path, caplog):
    base = folder_with(tmp_path / "base", {"any.json": small("byte-level").source.path})
    extend(base / "any.json", tmp_path / "out")
    assert AutoTokenizer.from_pretrained(tmp_path / "out").special_tokens_map == {}
    assert "stay unset" in caplog.text


def test_an_object_of_transformers_keeps_its_roles_and_templates(pieces, tmp_path):
    base = folder_with(tmp_path / "base", {"tokenizer.model": pieces, **FOLDERS["templates"]})
    extend(AutoTokenizer.from_pretrained(base), tmp_path / "out")
    assert behaviour(tmp_path / "out") == behaviour(base)


def change(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def reframe(folder, single, pair):
    change(folder / "tokenizer.json", post_processor=Framing(single, pair).post_processor(lambda _: 1))


FAULTS = {
    "roles": lambda folder: change(folder / "tokenizer_config.json", eos_token="<b>"),
    "framing of a text": lambda folder: change(folder / "tokenizer.json", post_processor=None),
    "framing of a pair": lambda folder: reframe(folder, [["<s>", 0], ["$A", 0]], [["<s>", 0], ["$A", 0], ["$B", 1]]),
    "padding": lambda folder: change(folder / "tokenizer_config.json", padding_side="right"),
    "chat templates": lambda folder: shutil.rmtree(folder / "additional_chat_templates"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_comparison_with_the_base_finds(fault, pieces, tmp_path):
    base = folder_with(tmp_path / "base", {"tokenizer.model": pieces, **FOLDERS["templates"]})
    extend(base, out := tmp_path / "out")
    FAULTS[fault](out)
    with auto_encoder() as auto, pytest.raises(VerificationError, match=fault):
        verify_conventions(out, read_conventions(tokstat.load_tokenizer(base), auto), auto(out, []))


def test_an_export_that_would_lose_a_template_is_refused(pieces, tmp_path, monkeypatch):
    files = {"tokenizer.model": pieces, "config.json": {"model_type": "llama"}, **FOLDERS["templates"]}
    base = folder_with(tmp_path / "base", files)
    extend(base, tmp_path / "extension")
    monkeypatch.setattr("tokstat.export.base_model.COMPANIONS", ())
    monkeypatch.setattr("tokstat.extend.conversion.TEMPLATES", ())
    with pytest.raises(VerificationError, match="chat templates"):
        export(tmp_path / "extension", base, tmp_path / "export")


def test_a_plan_may_take_the_id_of_a_token_that_has_no_row_but_not_of_one_that_has(pieces, tmp_path):
    extend(pieces, tmp_path / "extension")
    base = folder_with(tmp_path / "base", {"tokenizer.model": pieces, **FOLDERS["a new pad in the map"]})
    folder_with(base, {"config.json": {"model_type": "llama", "vocab_size": 701}})
    with pytest.raises(TokstatError, match="--first-id 701"):
        export(tmp_path / "extension", base, tmp_path / "refused")
    folder_with(base, {"config.json": {"model_type": "llama", "vocab_size": 700}})
    assert AutoTokenizer.from_pretrained(export(tmp_path / "extension", base, tmp_path / "out")).pad_token_id == 720


def test_an_id_that_only_the_models_config_names_is_skipped(pieces, tmp_path):
    config = {"image_token_index": 702, "text_config": {"vocab_size": 704}}
    extend(folder_with(tmp_path / "base", {"tokenizer.model": pieces, "config.json": config}), tmp_path / "out")
    assert read_plan(tmp_path / "out").tokens[0].id == 703


def test_a_class_that_renumbers_its_sentencepiece_file_is_refused(pieces, transformers, tmp_path):
    files = {"sentencepiece.bpe.model": pieces}
    base = folder_with(tmp_path / "base", files | {"config.json": {"model_type": "xlm-roberta"}})
    with pytest.raises(TokstatError, match="gives other ids than its SentencePiece"):
        extend(base, tmp_path / "out")


def test_an_unknown_rank_file_asks_for_the_first_id_unless_its_folder_says(small, transformers, tmp_path):
    ranks = small("ranks").source.path
    with pytest.raises(TokstatError, match="--first-id"):
        extend(ranks, tmp_path / "out", pattern="llama3")
    extend(ranks, tmp_path / "out", pattern="llama3", first_id=6010)
    assert read_plan(tmp_path / "out").tokens[0].id == 6010

    config = {"added_tokens_decoder": {"6001": {"content": "[EOS]", "special": True}}, "eos_token": "[EOS]"}
    files = {"tiktoken.model": ranks, "tokenizer_config.json": config, "config.json": {"vocab_size": 6016}}
    extend(folder_with(tmp_path / "base", files), out := tmp_path / "from folder", pattern="llama3")
    assert (read_plan(out).tokens[0].id, AutoTokenizer.from_pretrained(out).eos_token_id) == (6016, 6001)
    assert json.loads((out / "tiktoken.json").read_text())["special_tokens"]["[EOS]"] == 6001


def test_whisper_is_refused_before_any_learning(tmp_path, monkeypatch):
    monkeypatch.setattr("tokstat.commands.extend.sample_corpus", None)
    with pytest.raises(TokstatError, match="would read the new tokens as timestamps"):
        extend("openai/whisper-tiny", tmp_path / "out")


def test_no_local_path_is_passed_on(small, tmp_path):
    paths = {"name_or_path": "/home/me/m", "special_tokens_map_file": "/home/me/map.json", "vocab_file": r"C:\me\v"}
    files = {
        "tokenizer.json": small("byte-level").source.path,
        "tokenizer_config.json": paths | {"eos_token": "<|endoftext|>"},
        "preprocessor_config.json": {"tower": {"_name_or_path": "/home/me/t"}, "size": 7},
        "config.json": {"model_type": "gpt2"},
        ".tokstat.json": {},
    }
    base = folder_with(tmp_path / "base", files)
    extend(base, tmp_path / "extension")
    out = export(tmp_path / "extension", base, tmp_path / "export")
    for path in [*out.iterdir(), *(tmp_path / "extension").iterdir()]:
        assert not any(local in path.read_text() for local in ("/home/me", "C:", str(tmp_path)))
    assert json.loads((out / "preprocessor_config.json").read_text())["size"] == 7
    assert not (out / ".tokstat.json").exists()


CODE = """from transformers import PreTrainedTokenizerFast
from .suffix import SUFFIX
class Own(PreTrainedTokenizerFast):
    suffix = SUFFIX
"""


def test_a_tokenizer_that_is_code_is_exported_with_its_modules_and_never_run(small, tmp_path):
    ran = tmp_path / "ran"
    files = {
        "tokenizer.json": small("byte-level").source.path,
        "tokenizer_config.json": {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": [None, "own.Own"]}},
        "config.json": {"model_type": "own"},
        "own.py": CODE,
        "suffix.py": f"open({str(ran)!r}, 'w').close()\nSUFFIX = '!'\n",
        "train.py": "",
    }
    base = folder_with(tmp_path / "base", files)
    assert "never runs" in extend(base, tmp_path / "extension").details["checks"]["skipped"][0]
    out = export(tmp_path / "extension", base, tmp_path / "export")
    assert not ran.exists() and not (out / "train.py").exists()
    loaded = AutoTokenizer.from_pretrained(out, trust_remote_code=True)
    assert (loaded.suffix, len(loaded)) == ("!", 3021)

    folder_with(base, {"own.py": CODE + "FILE = 'own.vocab'\n", "own.vocab": "a"})
    with pytest.raises(TokstatError, match=r"reads own\.vocab"):
        export(tmp_path / "extension", base, tmp_path / "refused")


SLOW_CODE = """from transformers.tokenization_utils_sentencepiece import SentencePieceBackend
class Own(SentencePieceBackend):
    vocab_files_names = {"vocab_file": "tokenizer.model"}
    def __init__(self, add_bos_token=True, eos_token="<b>", **options):
        self.opens = add_bos_token
        super().__init__(eos_token=eos_token, **options)
"""


def test_code_that_reads_a_sentencepiece_file_keeps_its_own_defaults_and_settings(pieces, tmp_path):
    config = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["slow.Own", None]}, "add_bos_token": False}
    files = {"tokenizer.model": pieces, "tokenizer_config.json": config, "slow.py": SLOW_CODE}
    base = folder_with(tmp_path / "base", files | {"config.json": {"model_type": "own"}})
    extend(base, tmp_path / "extension")
    out = export(tmp_path / "extension", base, tmp_path / "export")
    loaded = AutoTokenizer.from_pretrained(out, trust_remote_code=True)
    assert (loaded.opens, loaded.eos_token, len(loaded)) == (False, "<b>", 720)


@pytest.fixture(scope="module")
def tekken(load, tmp_path_factory):
    """A small tekken file, beside a conversion that has Llama 3's pattern."""
    from transformers.integrations.mistral.tokenizer import MistralConverter

    document = json.loads(load("tekken").source.path.read_bytes())
    document["vocab"] = document["vocab"][:9000]
    document["config"] |= {"num_vocab_tokens": 9000, "default_vocab_size": 10_000}
    config = {"model_type": "mistral", "vocab_size": 10_000}
    folder = folder_with(tmp_path_factory.mktemp("tekken"), {"tekken.json": document, "config.json": config})
    converted = json.loads(MistralConverter(str(folder / "tekken.json")).converted().to_str())
    converted["pre_tokenizer"]["pretokenizers"][0]["pattern"] = {"Regex": load("llama3").pattern}
    return folder_with(folder, {"tokenizer.json": converted})


def test_tekken_json_wins_over_a_conversion_that_disagrees(tekken, tmp_path, caplog):
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer
    from tokenizers import Tokenizer

    def own_ids(folder):
        return [Tekkenizer.from_file(folder / "tekken.json").encode(line, False, False) for line in hindi[:1]]

    def converted_ids(folder):
        return [Tokenizer.from_file(str(folder / "tokenizer.json")).encode(hindi[0], add_special_tokens=False).ids]

    hindi = sample_lines("hin_Deva")
    assert tokstat.load_tokenizer(tekken).ids(hindi[:1]).tolist() == own_ids(tekken) != converted_ids(tekken)
    assert "tokenizer.json disagrees with tekken.json" in caplog.text
    tokstat.extend_tokenizer(tekken, hindi, language="hin", tokens=50, output=tmp_path / "extension")
    for folder in (tmp_path / "extension", export(tmp_path / "extension", tekken, tmp_path / "export")):
        assert own_ids(folder) == converted_ids(folder)
        assert len(own_ids(folder)[0]) < len(own_ids(tekken)[0])
    base, grown = map(AutoTokenizer.from_pretrained, (tekken, tmp_path / "extension"))
    batch = ["The", "The cat sat."]
    assert grown(batch, padding=True)["input_ids"] == base(batch, padding=True)["input_ids"]
    caplog.clear()
    tokstat.load_tokenizer(tmp_path / "export")
    assert "disagrees" not in caplog.text


def test_an_export_without_its_tekken_file_keeps_the_roles_that_the_file_gave(tekken, tmp_path):
    extend(tekken / "tokenizer.json", tmp_path / "extension", replace=True)
    out = export(tmp_path / "extension", tekken, tmp_path / "export")
    base, grown = map(AutoTokenizer.from_pretrained, (tekken, out))
    batch = ["The", "The cat sat."]
    assert not (out / "tekken.json").exists()
    assert grown(batch, padding=True)["input_ids"] == base(batch, padding=True)["input_ids"]


def test_a_tekken_file_is_left_out_where_it_cannot_skip_ids(tekken, tmp_path, caplog):
    extend(tekken, tmp_path / "out", first_id=10_005)
    assert not (tmp_path / "out" / "tekken.json").exists() and "tekken.json is left out" in caplog.text
    assert len(AutoTokenizer.from_pretrained(tmp_path / "out")) == 10_025


@pytest.mark.parametrize("decoder", [["<s>"], {"one": {"content": "<s>"}}, {"2000000000": {"content": "<x>"}}])
def test_a_malformed_config_gets_one_message(decoder, pieces, tmp_path):
    files = {"tokenizer.model": pieces, "tokenizer_config.json": {"added_tokens_decoder": decoder}}
    with pytest.raises(TokstatError, match="Get the files again"):
        extend(folder_with(tmp_path / "base", files), tmp_path / "out")


LEGACY = {"tokenizer_config.json": LLAMA | {"legacy": False, "add_bos_token": True, "chat_template": CHAT}}


@pytest.mark.parametrize("file", ["tokenizer.model", "tokenizer.json"])
def test_a_chat_keeps_its_ids_where_the_config_says_that_no_space_follows_a_special_token(
    file, pieces, transformers, tmp_path
):
    content = pieces if file == "tokenizer.model" else tokstat.load_tokenizer(pieces).to_json()
    base = folder_with(tmp_path / "base", {file: content, **LEGACY})
    extend(base, tmp_path / "out")
    assert behaviour(tmp_path / "out")["chat"] == behaviour(base)["chat"]


def test_a_config_that_turns_the_prefix_space_off_is_followed(pieces, transformers, tmp_path):
    files = {"tokenizer.model": pieces, "tokenizer_config.json": LLAMA | {"add_prefix_space": False}}
    extend(base := folder_with(tmp_path / "base", files), tmp_path / "out")
    assert behaviour(tmp_path / "out", asked=False) == behaviour(base, asked=False)


@pytest.mark.slow
def test_t5s_sentinels_are_spaced_as_by_the_base(tmp_path):
    extend("google/flan-t5-small", tmp_path / "out")
    base, result = (AutoTokenizer.from_pretrained(name) for name in ("google/flan-t5-small", tmp_path / "out"))
    assert result("The <extra_id_0> walks") == base("The <extra_id_0> walks")


@pytest.mark.parametrize("prefix", [False, True])
def test_a_class_that_cuts_ordinary_text_otherwise_than_the_file_is_reported(prefix, small, tmp_path, caplog):
    config = {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": prefix}
    files = {"tokenizer.json": small("byte-level").source.path, "tokenizer_config.json": config}
    checks = extend(folder_with(tmp_path / "base", files), tmp_path / "out").details["checks"]
    assert ("differently from its tokenizer.json" in caplog.text, bool(checks["skipped"])) == (prefix, prefix)


def test_distilbert_keeps_its_roles(transformers, tmp_path):
    extend("distilbert/distilbert-base-uncased", tmp_path / "out")
    assert behaviour(tmp_path / "out")["roles"] == behaviour("distilbert/distilbert-base-uncased")["roles"]


def test_no_path_of_the_base_or_of_its_training_is_published(pieces, tmp_path, monkeypatch):
    assert str(pieces.parent).encode() in pieces.read_bytes()
    base = folder_with(tmp_path / "client" / "base", {"tokenizer.model": pieces, "config.json": {"vocab_size": 700}})
    monkeypatch.chdir(folder_with(tmp_path / "work", {"notes": ""}))
    extend("../client/base", tmp_path / "extension")
    export(tmp_path / "extension", base, tmp_path / "export")
    for path in (*tmp_path.glob("extension/*"), *tmp_path.glob("export/*")):
        assert str(pieces.parent).encode() not in path.read_bytes() and b"/client" not in path.read_bytes()


def test_a_class_that_splits_otherwise_but_gives_the_same_ids_is_not_reported(tmp_path):
    """GPT2Tokenizer drops SmolLM2's split at each digit, and no token of SmolLM2's holds two."""
    assert not extend("smollm2", tmp_path / "out").details["checks"]["skipped"]


def quick_tour(model, trainer):
    """A tokenizer as the library's first example trains it, with no decoder."""
    own = Tokenizer(model)
    own.pre_tokenizer = pre_tokenizers.Metaspace()
    own.train_from_iterator(ENGLISH + sample_lines("rus_Cyrl"), trainer)
    return own


@pytest.mark.parametrize("setting", ["no decoder", "dropout", "padding"])
def test_a_users_own_tokenizer_json_is_extended_with_its_settings(setting, tmp_path):
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=["<unk>"], show_progress=False)
    own = quick_tour(models.BPE(unk_token="<unk>", dropout=0.5 if setting == "dropout" else None), trainer)
    if setting == "padding":
        own.enable_padding()
    own.save(str(tmp_path / "own.json"))
    assert not extend(tmp_path / "own.json", tmp_path / "out").details["checks"]["skipped"]
    loaded = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert loaded.backend_tokenizer.model.dropout == own.model.dropout
    assert (loaded.pad_token_id, len(loaded)) == ((400, 421) if setting == "padding" else (None, 420))


@pytest.mark.parametrize(
    ("kind", "codes"), [(MBart50Tokenizer, ["en_XX", "uk_UA"]), (NllbTokenizer, ["eng_Latn", "ukr_Cyrl"])]
)
def test_a_translation_models_tokenizer_still_switches_languages(kind, codes, transformers, tmp_path):
    options = {"vocab_size": 400, "special_tokens": ["<s>", "<pad>", "</s>", "<unk>"], "show_progress": False}
    if kind is NllbTokenizer:
        model = json.loads(quick_tour(models.BPE(), trainers.BpeTrainer(**options)).to_str())["model"]
        vocabulary = {"vocab": model["vocab"], "merges": list(map(tuple, model["merges"]))}
    else:
        model = json.loads(quick_tour(models.Unigram(), trainers.UnigramTrainer(**options)).to_str())["model"]
        vocabulary = {"vocab": list(map(tuple, model["vocab"]))}
    kind(**vocabulary, src_lang=codes[0], tgt_lang=codes[1]).save_pretrained(tmp_path / "base")
    extend(tmp_path / "base", tmp_path / "out")
    base, extended = (AutoTokenizer.from_pretrained(tmp_path / name) for name in ("base", "out"))
    target = extended(text_target="The cat")["input_ids"]
    assert target == base(text_target="The cat")["input_ids"] and target[0] == base.convert_tokens_to_ids(codes[1])
    extended.src_lang = codes[1]
    assert extended("The cat")["input_ids"] == target
    assert set(extended(UKRAINIAN[0])["input_ids"]) & {token.id for token in read_plan(tmp_path / "out").tokens}


def test_the_next_step_for_a_wrapper_of_two_models_resizes_its_decoder(small, tmp_path):
    config = {"model_type": "vision-encoder-decoder", "is_encoder_decoder": True, "encoder": {}}
    files = {"tokenizer.json": small("byte-level").source.path, "config.json": config | {"decoder": {"vocab_size": 9}}}
    summary = extend(folder_with(tmp_path / "base", files), tmp_path / "out").summary
    assert "call model.decoder.resize_token_embeddings(" in summary[-2]


def trained_pieces(folder, name, **options):
    folder.mkdir()
    with (folder / name).open("wb") as file:
        lines = iter(ENGLISH + sample_lines("rus_Cyrl"))
        SentencePieceTrainer.train(sentence_iterator=lines, model_writer=file, vocab_size=500, minloglevel=2, **options)
    return folder / name


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
def test_user_defined_pieces_keep_their_spaces_in_the_written_tokenizer_json(algorithm, tmp_path):
    symbols = [*"0123456789()-", "<sep>"]
    path = trained_pieces(tmp_path / "base", "own.model", model_type=algorithm, user_defined_symbols=symbols)
    extend(path, tmp_path / "out")
    texts = [*ENGLISH, "1990 (well-known)", "one <sep> two"]
    ids = AutoTokenizer.from_pretrained(tmp_path / "out")(texts, add_special_tokens=False)["input_ids"]
    assert ids == SentencePieceProcessor(model_file=str(path)).encode(texts)


@pytest.mark.parametrize(
    ("kind", "advice"), [("AlbertTokenizer", "save_pretrained"), ("SiglipTokenizer", "writes no tokenizer.json")]
)
def test_a_class_that_changes_the_text_of_its_sentencepiece_file_is_refused(kind, advice, tmp_path):
    base = trained_pieces(tmp_path / "base", "spiece.model", control_symbols=["<pad>", "[CLS]", "[SEP]"]).parent
    with pytest.raises(TokstatError, match=advice):
        extend(folder_with(base, {"tokenizer_config.json": {"tokenizer_class": kind}}), tmp_path / "out")


def test_a_sentencepiece_file_of_another_name_is_exported_where_its_class_follows_it(tmp_path):
    base = trained_pieces(tmp_path / "base", "spiece.model", model_type="bpe", byte_fallback=True, pad_id=3).parent
    roles = {"tokenizer_class": "GPTSw3Tokenizer", "bos_token": "<s>", "eos_token": "</s>"}
    folder_with(base, {"tokenizer_config.json": roles, "config.json": {"model_type": "gpt2", "vocab_size": 500}})
    extend(base, tmp_path / "out")
    exported = AutoTokenizer.from_pretrained(export(tmp_path / "out", base, tmp_path / "export"))
    expected = SentencePieceProcessor(model_file=str(tmp_path / "out" / "tokenizer.model")).encode(UKRAINIAN)
    assert exported(UKRAINIAN)["input_ids"] == expected and max(map(max, expected)) >= 500


@pytest.mark.filterwarnings("ignore:Recommended")
def test_a_class_over_two_sentencepiece_files_gets_one_message(tmp_path):
    source = trained_pieces(tmp_path / "base", "source.spm")
    vocab = {"<unk>": 0, "</s>": 1, "<pad>": 2, "▁": 3, "Ж": 4, "a": 5}
    files = {"target.spm": source, "vocab.json": vocab, "tokenizer_config.json": {"tokenizer_class": "MarianTokenizer"}}
    with pytest.raises(TokstatError, match="or SentencePiece file"):
        extend(folder_with(source.parent, files), tmp_path / "out")
