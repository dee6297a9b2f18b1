"""What helps a user to judge an extension: tokens.tsv, rare tokens, added parameters and the recommended size."""

import csv
import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from sentencepiece import SentencePieceProcessor

from tokstat.errors import TokstatError
from tokstat.extend.plan import read_plan
from tokstat.extend.token_table import write_token_table


def table(folder):
    with (folder / "tokens.tsv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture
def books(run, small, sample, tmp_path):
    """Learn from 16 files, one of which repeats a name. Returns their lines, and a function that learns."""
    texts = [sample("ukr_Cyrl")[start : start + 4] for start in range(0, 64, 4)]
    texts[0] += [f"{number} Ґжеґож -жф" for number in range(40)]
    for number, lines in enumerate(texts):
        (tmp_path / f"book{number}.txt").write_text("\n".join(lines), encoding="utf-8")
    options = {"base": small("mistral"), "corpus": sorted(tmp_path.glob("book*")), "held_out": sample("rus_Cyrl")}
    return texts, lambda **more: run(**options | {"tokens": 500, "force": True} | more)


def test_the_table_has_each_tokens_pieces_count_and_documents(books, small, tmp_path):
    texts, learn = books
    learn()
    extended, base = (
        SentencePieceProcessor(str(path)) for path in (tmp_path / "out/tokenizer.model", small("mistral").source.path)
    )
    counts = [Counter(id for ids in extended.encode(lines) for id in ids) for lines in texts]
    parents = {parent for token in read_plan(tmp_path / "out").tokens for parent in token.parents or ()}
    rows = table(tmp_path / "out")
    assert [int(row["id"]) for row in rows] == list(range(32000, len(extended)))
    for row in rows:
        id = int(row["id"])
        assert row["token"].removeprefix("'") == extended.id_to_piece(id).removeprefix("'")
        assert int(row["count"]) == sum(own[id] for own in counts)
        if "<0x" not in (pieces := " ".join(base.id_to_piece(json.loads(row["piece_ids"])))):
            assert row["pieces"].removeprefix("'") == pieces.removeprefix("'")
        holding = sum(id in own for own in counts)
        assert int(row["documents"]) >= holding if id in parents else int(row["documents"]) == holding
    flags = {row["token"]: row["flags"] for row in rows}
    assert flags["▁Ґжеґож"] == "rare narrow"
    assert all(row["flags"] == "rare" for row in rows if int(row["documents"]) > 4)


def test_no_cell_is_a_formula(run, small, tmp_path):
    run(base=small("mistral"), corpus=[f"{number}-жф" for number in range(9)])
    cells = [cell for row in table(tmp_path / "out") for cell in row.values()]
    assert "'-жф" in cells and not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)


def test_rare_is_judged_against_the_training_budget_also_in_a_cut(books, run, tmp_path):
    texts, learn = books
    whole = learn(train_tokens="50k")
    cut = run(base=None, corpus=None, plan=tmp_path / "out", tokens=125, train_tokens=50_000, output=tmp_path / "cut")
    for result, folder in ((whole, tmp_path / "out"), (cut, tmp_path / "cut")):
        extended = SentencePieceProcessor(str(folder / "tokenizer.model"))
        counts = Counter(id for lines in texts for ids in extended.encode(lines) for id in ids)
        rare = sum(counts[id] * 50_000 / counts.total() < 100 for id in range(32000, len(extended)))
        assert read_plan(folder).counted[0].tokens == pytest.approx(counts.total(), rel=0.01)
        assert 0 < result.details["rare_tokens"] == rare < result.details["added_tokens"]
        assert sum("rare" in row["flags"] for row in table(folder)) == rare


def test_a_plan_of_version_1_cannot_be_judged_against_a_budget(run):
    plan = Path(__file__).parent.parent / "fixtures" / "release-0.1" / "extension"
    with pytest.raises(TokstatError, match="does not say how long its corpus was"):
        run(base=None, corpus=None, plan=plan, train_tokens="2B")


def test_the_summary_ends_with_a_size_and_its_reason(books):
    _, learn = books
    assert learn().summary[-1].startswith("Recommended size: none, until there is more text")
    assert learn(train_tokens="100k").details["recommended"] == {"tokens": None, "reason": "too_little_text"}
    result = learn(train_tokens="300k")
    fitting = [row["added_tokens"] for row in result.rows if row["rare_tokens"] <= row["added_tokens"] / 4]
    assert result.details["recommended"] == {"tokens": max(fitting), "reason": "rare"}
    assert f"--tokens {max(fitting)} --train-tokens 300000 -o FOLDER" in result.summary[-1]
    assert (
        learn(train_tokens="2B", tokens=100, held_out=None)
        .summary[-1]
        .startswith("Recommended size: 100 tokens, as written")
    )


def test_tokens_that_save_next_to_nothing_are_not_recommended(books, sample):
    result = books[1](train_tokens="2B", held_out=[f"{number} Ґжеґож!" for number in range(9)])
    size = result.details["recommended"]["tokens"]
    assert result.details["recommended"]["reason"] == "flat"
    assert size == min(row["added_tokens"] for row in result.rows if row["tokens"] == result.rows[-1]["tokens"])


@pytest.mark.parametrize("tied", [True, False])
def test_added_parameters_are_those_of_the_resized_model(run, small, tmp_path, tied):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=3010, tie_word_embeddings=tied, **sizes))
    model.config.save_pretrained(tmp_path / "model")
    shutil.copy(small("byte-level").source.path, tmp_path / "model")
    before, result = model.num_parameters(), run(base=tmp_path / "model")
    model.resize_token_embeddings(result.details["vocabulary_size"], mean_resizing=False)
    assert [result.rows[at]["added_parameters"] for at in (0, -1)] == [0, model.num_parameters() - before]
    assert run(force=True).rows[-1]["added_parameters"] is None


def test_quotation_marks_read_back_from_the_table(extend, tmp_path):
    extension = extend("mistral")
    quote = extension.base.token_id('"')
    token = replace(extension.plan.tokens[0], piece=b'"a"', pieces=(quote, quote), documents=None)
    write_token_table(replace(extension.plan, tokens=(token,)), extension.base, tmp_path, None)
    with (tmp_path / "tokens.tsv").open(encoding="utf-8", newline="") as file:
        (row,) = csv.DictReader(file, delimiter="\t")
    assert (row["token"], row["pieces"], row["documents"], row["count"]) == ('"a"', '" "', "", str(token.count))
