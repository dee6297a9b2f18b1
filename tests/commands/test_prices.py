"""A price and a window for each tokenizer, and conversations. Expected counts come from the tokenizers' libraries."""

import json
import unicodedata

import numpy as np
import pytest

import tokstat


@pytest.fixture(scope="module")
def pair(load):
    return {"mistral": load("mistral"), "gpt2": load("gpt2")}


@pytest.fixture(scope="module")
def count(load):
    def tokens(name, texts):
        if name == "mistral":
            return sum(map(len, load(name).processor.encode(list(texts))))
        return sum(map(len, load(name).library.backend.encode_batch(list(texts))))

    return tokens


def test_the_verdict_is_about_money(pair, count, sample):
    result = tokstat.compare("ukr", pair, "sample", price={"mistral": 2.5, "gpt2": 0.2})
    mistral, gpt2 = (count(name, sample("ukr_Cyrl")) for name in pair)
    assert [row["cost"] for row in result.rows] == pytest.approx([2.5 * mistral / 1e6, 0.2 * gpt2 / 1e6])
    assert result.summary[0].startswith(
        f"gpt2 is cheapest for Ukrainian: it costs {1 - 0.2 * gpt2 / (2.5 * mistral):.1%} less than mistral, though it "
        f"takes {gpt2 / mistral - 1:.1%} more tokens; the lead is significant"
    )
    assert result.signature["price"] == {"mistral": 2.5, "gpt2": 0.2}


def test_the_test_of_the_lead_is_about_money_too(pair, count, sample):
    mistral, gpt2 = (count(name, sample("ukr_Cyrl")) for name in pair)
    nearly_even = {"mistral": 1.001 * gpt2 / mistral, "gpt2": 1}
    (verdict,) = tokstat.compare("ukr", pair, "sample", price=nearly_even).details["verdicts"]
    assert (verdict["cheapest"], verdict["significant"]) == ("gpt2", False)


def test_equal_costs_tie_though_their_floats_differ(pair, count):
    text = ["ж"]
    assert (count("mistral", text), count("gpt2", text)) == (1, 2)
    result = tokstat.compare("ukr", pair, text * 3, price="mistral=0.2,gpt2=0.1")
    assert result.details["verdicts"][0]["tied"] == ["mistral", "gpt2"]


def test_a_lossy_tokenizer_is_not_cheapest_at_any_price(load):
    result = tokstat.compare("amh", [load("mbert"), load("gpt2")], "sample", price="mbert=0,gpt2=100")
    assert result.details["verdicts"][0]["cheapest"] == "gpt2"


def test_each_has_its_own_window_and_the_shares_can_be_compared(pair, count, sample):
    result = tokstat.compare("ukr", pair, "sample", context=["mistral=0.05k", "GPT-2 = 1M"])
    lines, english = sample("ukr_Cyrl"), count("gpt2", sample("eng_Latn"))
    assert [row["context"] for row in result.rows] == [50, 1_000_000]
    overflowing = np.mean([count("mistral", [line]) > 50 for line in lines])
    assert [row["overflow_rate"] for row in result.rows] == [overflowing, 0] and overflowing > 0
    shares = [50 / 1e6 * english / count("mistral", lines), english / count("gpt2", lines)]
    assert [row["same_content_share"] for row in result.rows] == pytest.approx(shares)


def test_prices_name_the_tokenizers_if_nothing_else_does(cli):
    done = cli("compare", "-c", "sample", "-l", "ukr", "--price", "gpt2=1", "--price", "mistral=2", "-f", "json")
    assert [(row["tokenizer"], row["price"]) for row in json.loads(done.stdout)["results"]] == [
        ("gpt2", 1),
        ("mistral", 2),
    ]


def test_a_price_may_carry_its_tokenizers_label():
    assert tokstat.compare("ukr", corpus="sample", price="old=gpt2=3").signature["price"] == {"old": 3}


def test_the_price_of_a_tokenizer_that_fails_to_load_stops_no_other(load):
    result = tokstat.compare("ukr", [load("gpt2"), "./missing"], "sample", price="gpt2=1,./missing=2")
    assert len(result.failures) == 1 and result.signature["price"] == {"gpt2": 1}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"price": "gpt2=1"}, "no value for mistral"),
        ({"price": "gpt2=1,mistral=2,llama3=3"}, "names llama3, but the tokenizers are mistral and gpt2"),
        ({"price": "gpt2=1,mistral=2,5"}, "may not contain a comma"),
        ({"price": "2,5"}, "may not contain a comma"),
        ({"price": "gpt2=1,gpt2=2,mistral=1"}, "two values for gpt2"),
        ({"price": "$2"}, "such as 2.5"),
        ({"price": {"gpt2": None, "mistral": 1}}, "such as 2.5"),
        ({"context": "gpt2=128,000,mistral=8k"}, "may not contain a comma"),
        ({"context": "8.000"}, "such as 8192"),
        ({"context": 1.5}, "such as 8192"),
    ],
)
def test_an_unclear_price_or_window_is_refused(pair, options, cause):
    with pytest.raises(tokstat.TokstatError, match=cause):
        tokstat.compare("ukr", pair, "sample", **options)


SHAPES = {
    "openai": lambda system, turns: {
        "messages": [{"role": role, "content": text} for role, text in [("developer", system), *turns]]
    },
    "sharegpt": lambda system, turns: {
        "system": system,
        "conversations": [{"from": "human" if role == "user" else "gpt", "value": text} for role, text in turns],
    },
    "blocks": lambda system, turns: {
        "system": system,
        "messages": [{"role": role.title(), "content": [{"type": "text", "text": text}]} for role, text in turns],
    },
    "turns in a prompt": lambda system, turns: {
        "prompt": [{"role": role, "content": text} for role, text in [("system", system), *turns[:-1]]],
        "completion": turns[-1][1],
    },
    "senders": lambda system, turns: {
        "messages": [{"sender": role, "text": text} for role, text in [("system", system), *turns]]
    },
    "pairs": lambda system, turns: {
        "system": system,
        "conversation": [{"human": a[1], "assistant": b[1]} for a, b in zip(turns[::2], turns[1::2], strict=True)],
    },
}


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize("shape", SHAPES)
def test_conversations_have_tokens_by_role_and_their_lengths(shape, pair, count, sample, tmp_path):
    lines = sample("ukr_Cyrl")
    chats = [list(zip(["user", "assistant"] * 4, lines[at : at + 2 + at % 4 * 2], strict=False)) for at in range(30)]
    decomposed = [[(role, unicodedata.normalize("NFD", text)) for role, text in chat] for chat in chats]
    path = write_jsonl(tmp_path / "chats.jsonl", [SHAPES[shape](lines[-1], chat) for chat in decomposed])
    result = tokstat.compare("ukr", pair, path, normalize="nfc")
    for row in result.rows:
        name = row["tokenizer"]
        lengths = [count(name, [lines[-1], *(text for _, text in chat)]) for chat in chats]
        for role in ("user", "assistant"):
            assert row[f"{role}_tokens"] == count(name, [text for chat in chats for who, text in chat if who == role])
        assert (row["system_tokens"], row["other_tokens"]) == (30 * count(name, lines[-1:]), 0)
        assert [row["conversation_median"], row["conversation_p95"]] == pytest.approx(np.percentile(lengths, [50, 95]))
    assert "percentile" in result.render()


def test_plain_text_and_a_chat_cut_short_have_no_length_and_no_speaker_is_named(load, count, tmp_path):
    turns = [{"from": "Olena", "value": "Good morning to you."}, {"from": "gpt", "value": "Hello there."}]
    chats = write_jsonl(tmp_path / "chats.jsonl", [{"conversations": turns}] * 3)
    (tmp_path / "plain.txt").write_text("Not a chat at all.\n")
    result = tokstat.compare("eng", load("gpt2"), [tmp_path / "plain.txt", chats], limit=6)
    (row,), (first, second) = result.rows, (count("gpt2", [turn["value"]]) for turn in turns)
    assert (row["conversations"], row["conversation_median"]) == (2, first + second)
    assert (row["other_tokens"], row["assistant_tokens"]) == (3 * first, 2 * second)
    assert "Olena" not in result.render("json")


def test_instructions_are_conversations_and_a_column_of_text_is_not(load, count, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"instruction": "Add these.", "input": "2 and 3", "output": "It is 5."}])
    (row,) = tokstat.compare("eng", load("gpt2"), path).rows
    assert row["user_tokens"] == count("gpt2", ["Add these.", "2 and 3"])
    assert "conversations" not in tokstat.compare("eng", load("gpt2"), path, column="output").rows[0]
