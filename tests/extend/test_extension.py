"""The command as users meet it."""

import csv
import errno
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import regex
from huggingface_hub import hf_hub_download
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

import tokstat
from tokstat.errors import TokstatError
from tokstat.extend.curve import floor
from tokstat.extend.learn import SURPLUS
from tokstat.extend.plan import Plan, describe_base, read_plan


def test_the_command_prints_the_figures_that_sentencepiece_gives(cli, corpus, sample, tmp_path):
    held_out = sample("rus_Cyrl")
    (tmp_path / "test.txt").write_text("\n".join(held_out), encoding="utf-8")
    options = ["--held-out", "test.txt", "--words", "whitespace", "--format", "json", "--plot", "curve.svg"]
    done = cli(
        "extend", "--base", "mistral", "-c", corpus, "-l", "uk", "--tokens", 200, "-o", "out", *options, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    processor = SentencePieceProcessor(model_file=str(tmp_path / "out" / "tokenizer.model"))
    tokens, words = sum(map(len, processor.encode(held_out))), len(" ".join(held_out).split())
    assert printed["results"][-1]["tokens_per_word"] == tokens / words
    assert [row["added_tokens"] for row in printed["results"]] == [0, 4, 8, 16, 32, 64, 125, 200]
    assert (printed["english"]["changed"], printed["rare_tokens"], printed["language"]) == (0, 200, "ukr_Cyrl")
    assert "AutoTokenizer" in printed["checks"]["passed"][-1]
    assert "Tokens added" in (tmp_path / "curve.svg").read_text("utf-8")


@pytest.mark.parametrize("name", ["byte-level", "mistral", "wordpiece"])
def test_each_point_of_the_curve_is_what_that_cut_gives(run, small, sample, tmp_path, name):
    lines = sample("amh_Ethi")
    result = run(base=small(name), corpus=lines[:48], held_out=lines[48:], tokens=300)
    plan = read_plan(tmp_path / "out")
    for row in result.rows[1::3]:
        assert row["tokens"] == len(plan.cut(row["added_tokens"]).apply(small(name)).ids(lines[48:]).flat)


def floor_of(base, lines):
    return floor(Plan(describe_base(base), ()), base, lines)


def test_the_floor_on_hindi_is_the_number_of_pre_tokens(small, sample):
    from tiktoken_ext.openai_public import r50k_pat_str

    lines = sample("hin_Deva")
    assert floor_of(small("byte-level"), lines) == sum(len(regex.findall(r50k_pat_str, line)) for line in lines)


@pytest.mark.parametrize(("name", "expected"), [("byte-level", 3.25), ("qwen", 2.50), ("tekken", 1.13)])
def test_the_floor_on_flores_hindi(small, mirror, name, expected):
    lines = (mirror / "flores200_dataset/devtest/hin_Deva.devtest").read_text("utf-8").splitlines()
    assert floor_of(small(name), lines) / len(" ".join(lines).split()) == pytest.approx(expected, rel=0.02)


def test_a_latin_target_reports_how_much_english_changed(extend, sample, monkeypatch):
    monkeypatch.setattr("tokstat.extend.neighbours.is_flores_here", lambda: False)
    extension = extend("byte-level", "mri_Latn", tokens=199)  # no other test has cached this size
    pairs = zip(*(t.ids(sample("eng_Latn")).tolist() for t in (extension.base, extension.tokenizer)), strict=True)
    assert extension.result.details["english"]["changed"] == sum(old != new for old, new in pairs) > 0


def test_a_cut_equals_learning_fewer_and_can_move_its_ids(run, small, tmp_path):
    run(tokens=200)
    run(tokens=80, output=tmp_path / "fewer")
    result = run(corpus=None, plan=tmp_path / "out", tokens=80, output=tmp_path / "cut")
    assert (tmp_path / "cut/tokenizer.json").read_bytes() == (tmp_path / "fewer/tokenizer.json").read_bytes()
    assert result.rows[0]["tokens_per_word"] is None
    run(corpus=None, plan=tmp_path / "out", tokens=None, first_id=3010, output=tmp_path / "moved")
    assert [token.id for token in read_plan(tmp_path / "moved").tokens] == list(range(3010, 3210))


@pytest.mark.parametrize(("budget", "copies"), [(0.012, 1), (0.012, 40), (0.003, 1)])
def test_a_cluster_learns_the_same_plan(run, corpus, tmp_path, monkeypatch, budget, copies):
    corpus.write_bytes((corpus.read_bytes() + b"\n") * copies)
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("tokstat.measure.cluster.PART_BYTES", (2000 * copies,) * 2)
    local = run(budget=budget)
    with distributed.LocalCluster(
        n_workers=2, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = run(budget=budget, output=tmp_path / "remote", cluster=cluster.scheduler_address)
    assert local.details["learning"]["counted_bytes"] < local.details["learning"]["corpus_bytes"] * 0.7
    assert (tmp_path / "remote/plan.json").read_bytes() == (tmp_path / "out/plan.json").read_bytes()
    assert (remote.rows, remote.signature) == (local.rows, local.signature)


def test_without_transformers_it_says_which_check_was_skipped(run):
    assert "Not checked: reloading with AutoTokenizer" in " ".join(run().summary)


def test_a_small_corpus_yields_fewer_tokens_and_says_so(run, tmp_path):
    result = run(tokens=70_000)
    made = len(read_plan(tmp_path / "out").tokens)
    assert 100 < made < 2000
    assert f"The corpus supports only {made:,} tokens, not 70,000" in " ".join(result.summary)


REFUSALS = {
    "wrong script for Hindi": {"languages": "hin"},
    "pre-tokenizer cuts text at spaces": {"base": "unigram", "phrases": True},
    "needs two or more named languages": {"sampling": "unimax"},
    "needs parallel text to steer by": {"sampling": "parity"},
    "--train-tokens lots is not a number": {"train_tokens": "lots"},
    "--require: words.txt is not a file": {"require": "words.txt"},
    "id is also the merge priority": {"base": "ranks", "replace": True},
    "no tokens outside Cyrillic, Latin to replace": {"replace": True},
    "unknown script 'Cyrilic'. Did you mean Cyrillic": {"replace": True, "keep": "Latin,Cyrilic"},
    "Add --replace": {"keep": "Latin"},
    "needs --tokens": {"tokens": None},
    "--tokens is 0": {"tokens": 0},
    "past the limit": {"tokens": 5_000_000},
    "must be from 3001": {"first_id": 3000},
    "yields no token": {"corpus": ["ї"]},
    "several languages": {"corpus": "sample"},
    "--corpus is for learning": {"plan": "earlier"},
    "no picture format": {"plot": "curve.txt"},
    "leaves no text to learn from": {"corpus": ["один рядок"], "held_out": ["один рядок"]},
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_gets_one_message_and_no_folder(run, small, tmp_path, message):
    options = REFUSALS[message]
    with pytest.raises(TokstatError, match=message):
        run(**options | {"base": small(options.get("base", "byte-level"))})
    assert [path.name for path in tmp_path.iterdir()] == ["ukr.txt"]


def test_only_a_bpe_plan_can_be_cut(run, extend):
    extension = extend("unigram")
    with pytest.raises(TokstatError, match="only a BPE plan"):
        run(base=extension.base, corpus=None, plan=extension.folder)


def test_a_folder_is_replaced_only_with_force_and_never_when_it_is_an_input(run, corpus, tmp_path):
    out = tmp_path / "out"
    run()
    (out / "README.md").write_text("mine")
    with pytest.raises(TokstatError, match="add --force"):
        run()
    run(force=True, tokens=50)
    assert len(read_plan(out).tokens) == 50 and (out / "README.md").read_text() == "mine"
    for inputs in ({"base": out}, {"plan": out, "corpus": None}, {"corpus": corpus.rename(out / "ukr.txt")}):
        with pytest.raises(TokstatError, match="would destroy the input"):
            run(**{"corpus": ["так так"], "force": True} | inputs)


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "No space left on device"), TokstatError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_full_disk_or_an_interrupt_leaves_the_old_folder_and_nothing_else(run, tmp_path, monkeypatch, fault, raised):
    run()
    before, write = (tmp_path / "out/plan.json").read_bytes(), Path.write_bytes

    def failing(path, content):
        if path.name == "plan.json":
            raise fault
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", failing)
    with pytest.raises(raised, match="No space left" if raised is TokstatError else None):
        run(tokens=50, force=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "ukr.txt"]
    assert (tmp_path / "out/plan.json").read_bytes() == before


def test_an_extension_can_be_extended_again(run, sample, tmp_path):
    run()
    run(base=tmp_path / "out", corpus=sample("ell_Grek"), output=tmp_path / "both")
    assert read_plan(tmp_path / "both").tokens[0].id == 3101


def test_a_base_that_only_transformers_can_load_is_not_replaced_either(run, small, tmp_path):
    vocabulary, base = small("wordpiece").document["model"]["vocab"], tmp_path / "bert"
    base.mkdir()
    (base / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")
    (base / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    with pytest.raises(TokstatError, match="no record of writing"):
        run(base=base, output=base, force=True)


def test_paths_may_begin_at_the_home_folder(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    run(output="~/out")
    run(corpus=None, plan="~/out", tokens=10, output="~/cut")
    assert len(read_plan(tmp_path / "cut").tokens) == 10


def test_a_plan_whose_base_has_moved_asks_for_it(run, tmp_path):
    run()
    run(base=tmp_path / "out", output=tmp_path / "more", tokens=10)
    moved, cut = (tmp_path / "out").rename(tmp_path / "moved"), {"corpus": None, "plan": tmp_path / "more", "tokens": 5}
    with pytest.raises(TokstatError, match="name it with --base"):
        run(base=None, **cut)
    assert run(base=moved, **cut).details["added_tokens"] == 5


def test_the_corpus_is_not_blamed_for_a_shortfall_that_asking_for_more_fixes(run, small, sample, monkeypatch):
    monkeypatch.setitem(SURPLUS, "wordpiece", -0.5)  # as in a large corpus, where many candidates go unused
    assert run(base=small("wordpiece"), tokens=200).details["added_tokens"] == 200
    monkeypatch.setitem(SURPLUS, "wordpiece", -0.95)
    short = run(base=small("wordpiece"), tokens=200, force=True).details
    assert short["added_tokens"] < 200
    assert "raise --tokens" in short["shortfall"]
    with pytest.raises(TokstatError, match="too few to finish one character"):
        run(corpus=sample("amh_Ethi"), tokens=1, force=True)


@pytest.mark.parametrize("name", ["mistral", "wordpiece"])
def test_a_plan_is_not_applied_to_a_tokenizer_that_has_its_tokens(run, extend, name):
    extension = extend(name)
    with pytest.raises(TokstatError, match="already has the plan's token"):
        run(base=extension.tokenizer, corpus=None, plan=extension.folder, tokens=None, first_id=extension.plan.size)


def test_the_plan_of_a_second_extension_names_the_first_when_it_does_not_fit(run, tmp_path):
    run()
    run(base=tmp_path / "out", output=tmp_path / "more", tokens=10)
    with pytest.raises(TokstatError, match=r"export the extension .*out first"):
        run(corpus=None, plan=tmp_path / "more", output=tmp_path / "cut")


def test_a_trained_tokenizers_special_tokens_gain_no_role(run, sample, tmp_path):
    from transformers import AutoTokenizer

    tokstat.train_tokenizer(sample("eng_Latn"), tmp_path / "base", vocab_size=300, special_tokens="<|endoftext|>")
    run(base=tmp_path / "base")
    assert AutoTokenizer.from_pretrained(tmp_path / "out").special_tokens_map == {"eos_token": "<|endoftext|>"}


def test_a_rank_files_special_ids_take_the_names_in_the_models_config(run, small, tmp_path):
    from transformers import AutoTokenizer

    ranks, added = small("ranks"), {"6001": {"content": "<|reserved_special_token_0|>", "special": True}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
    special = {"<|begin_of_text|>": 6000, "<|reserved_6001|>": 6001}
    run(base=type(ranks)(replace(ranks.source, repository=str(tmp_path)), ranks.ranks, ranks.pattern, special))
    loaded = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert (len(loaded), loaded.convert_tokens_to_ids("<|reserved_special_token_0|>")) == (6102, 6001)


@pytest.mark.parametrize("option", ["languages", "language"])
def test_the_language_is_given_under_either_documented_name(run, option):
    assert run(**{option: ["uk"]}).details["language"] == "ukr_Cyrl"


@pytest.mark.parametrize("held_out", ["sample", "test.txt", "test.csv"])
def test_the_corpus_column_applies_to_held_out_text_only_if_that_is_a_table(run, sample, tmp_path, held_out):
    lines = sample("ukr_Cyrl")
    tables = {"train.csv": [" ".join(reversed(line.split())) for line in lines], "test.csv": lines}
    for name, texts in tables.items():
        with (tmp_path / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("title", "comment"), *((text[:20], text) for text in texts)])
    (tmp_path / "test.txt").write_text("\n".join(lines), encoding="utf-8")
    held_out = held_out if held_out == "sample" else tmp_path / held_out
    result = run(corpus=tmp_path / "train.csv", column="comment", languages="ukr", held_out=held_out)
    assert result.details["held_out"]["characters"] == len("".join(lines))


def test_a_second_language_in_another_script_than_its_label_is_refused(run, sample):
    with pytest.raises(TokstatError, match="wrong script for Crimean Tatar"):
        run(corpus={"ukr": sample("ukr_Cyrl"), "crh_Cyrl": sample("tur_Latn")[:2]})


def test_a_second_script_in_one_file_that_gets_no_token_is_named(run, sample, caplog):
    run(corpus=sample("hin_Deva") + sample("tha_Thai")[:20])
    assert regex.search(r"Thai is \d+% of the letters, and got no new token, as the target is Devanagari", caplog.text)


def test_a_small_language_that_gets_no_token_is_named(run, sample, caplog):
    run(corpus={"ukr": sample("ukr_Cyrl"), "mri": sample("mri_Latn")[:1]}, tokens=20)
    assert "text is in Latin script, and got no new token. Raise --tokens" in caplog.text
    caplog.clear()
    run(corpus={"ukr": sample("ukr_Cyrl"), "ell": sample("ell_Grek")}, force=True)
    assert "no new token" not in caplog.text


def test_the_folder_holds_no_local_path_and_the_plan_still_finds_its_base(run, small, tmp_path, monkeypatch):
    original, cut = small("byte-level").source.path.parent, {"base": None, "corpus": None, "tokens": 10, "force": True}
    monkeypatch.setenv("TOKSTAT_HOME", str(tmp_path / "cache"))
    run(base=shutil.copytree(original, tmp_path / "private" / "model"))
    assert not [path for path in (tmp_path / "out").iterdir() if b"/private" in path.read_bytes()]
    run(plan=tmp_path / "out", output=tmp_path / "cut", **cut)
    assert len(read_plan(tmp_path / "cut").tokens) == 10
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(TokstatError, match="Name it with --base"):
        run(plan=tmp_path / "out", output=tmp_path / "cut", **cut)


def test_unigram_tokens_beat_their_parts_in_both_formats(run, sample, tmp_path):
    """T5's commonest letters score above its median, so a token's score comes close to that of its parts."""
    base = hf_hub_download("google/flan-t5-small", "spiece.model")
    run(base=base, corpus={"swh": sample("swh_Latn")}, tokens=400)
    processor = SentencePieceProcessor(model_file=str(tmp_path / "out/tokenizer.model"))
    twin = Tokenizer.from_file(str(tmp_path / "out/tokenizer.json"))
    assert processor.encode("na", out_type=str) == twin.encode("na", add_special_tokens=False).tokens == ["▁na"]
    for line in sample("swh_Latn"):
        assert processor.encode(line) == twin.encode(line, add_special_tokens=False).ids


@pytest.mark.parametrize("base", ["t5", "gpt2"])
@pytest.mark.slow
def test_the_next_step_is_export_for_a_decoder_and_for_an_encoder_decoder(run, base):
    step = " ".join(run(base=base, tokens=20).summary)
    assert "tokstat export " in step and "resize_token_embeddings" not in step


def test_the_summary_is_not_saved_over_the_corpus(run, corpus):
    with pytest.raises(TokstatError, match="destroy the input"):
        run().save(corpus)


def test_a_figure_inside_the_folder_goes_with_its_tokenizer(run, sample, tmp_path):
    run(plot=tmp_path / "out" / "curve.svg", held_out=sample("rus_Cyrl"))
    assert "<svg" in (tmp_path / "out" / "curve.svg").read_text(encoding="utf-8")
    run(tokens=50, force=True)
    assert not (tmp_path / "out" / "curve.svg").exists()


def test_other_tokens_or_other_held_out_text_give_another_signature(run, sample):
    russian = sample("rus_Cyrl")
    runs = [{"held_out": russian[:30]}, {"held_out": russian[30:]}, {"held_out": russian[:30], "tokens": 50}]
    signatures = [json.dumps(run(force=True, **options).signature) for options in [*runs, runs[0]]]
    assert len(set(signatures)) == 3 and signatures[0] == signatures[-1]


def test_text_that_a_normalizer_deletes_is_reported_as_lost(run, sample, tmp_path):
    base = Tokenizer.from_file(hf_hub_download("google-bert/bert-base-uncased", "tokenizer.json"))
    base.save(str(tmp_path / "uncased.json"))
    assert base.normalizer.normalize_str("kākā") == "kaka"
    held_out = ["Kei te kākā ngā kai mā tātou."] * 5
    result = run(base=tmp_path / "uncased.json", corpus=sample("mri_Latn"), held_out=held_out, plot=tmp_path / "a.svg")
    assert not result.rows[0]["unk_tokens"] and "lost chars" in result.render("markdown")
    assert any("The base loses" in line for line in result.summary)
    assert "The base loses" in (tmp_path / "a.svg").read_text(encoding="utf-8")


def test_an_access_token_is_not_published_and_a_path_is_named(run, small, tmp_path, caplog):
    (base := tmp_path / "base").mkdir()
    shutil.copy(small("byte-level").source.path, base / "tokenizer.json")
    (base / "tokenizer_config.json").write_text(json.dumps({"use_auth_token": "hf_madeUp"}))
    with pytest.raises(TokstatError, match="use_auth_token in its"):
        run(base=base)
    config = {"token": "hf_madeUp", "source": "/home/me/data"}
    (base / "tokenizer_config.json").write_text(json.dumps(config))
    run(base=base)
    assert not any(b"hf_madeUp" in path.read_bytes() for path in (tmp_path / "out").iterdir())
    assert "keeps the base's local path in source" in caplog.text
