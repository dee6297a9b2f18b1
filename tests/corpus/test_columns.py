"""Which fields of a record are measured, and what is said of the rest."""

import csv
import json

import openpyxl
import polars
import pytest

from tokstat.corpus import open_corpus


@pytest.fixture
def clean(sample):
    return sample("ukr_Cyrl")[:20]


def table(name="a.csv", **columns):
    with open(name, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return name


@pytest.mark.parametrize("code", ["ukr_Cyrl", "eng_Latn"])
@pytest.mark.parametrize("names", [("pro", "con"), ("new", "old"), ("it", "no"), ("mar", "may"), ("en", "ref")])
def test_prose_under_names_that_may_be_codes_does_not_displace_the_text(read, sample, caplog, names, code):
    lines = sample(code)
    assert read(table(text=lines[:20], **{names[0]: lines[20:40], names[1]: lines[40:60]})) == {"und": lines[:20]}
    assert f"reading text and not {names[0]}, {names[1]}" in caplog.text


def test_rare_codes_alone_are_asked_about(read, refusal, clean):
    assert "--column" in refusal(table(pro=clean[:10], con=clean[10:]))
    assert list(read("a.csv", column="pro,con")) == ["und"]
    assert "LANG=hsb" in refusal(table(en=["Good day."], hsb=["Dobry dźeń."]), column="en,hsb")


@pytest.mark.parametrize("name", ["id", "no", "cat", "it"])
@pytest.mark.parametrize("values", [list("abcdefghijkl"), ["local news", "world news"] * 6, [""] * 12, range(12)])
def test_keys_and_labels_beside_translations_are_no_language(read, both, name, values):
    assert read(table(**{name: values}, **both)) == both


@pytest.mark.parametrize("form", ["doc_{}", "{}", "Стаття номер {}", "news"])
def test_a_column_called_text_that_holds_ids_or_titles_is_not_the_text(read, refusal, clean, form):
    others = [form.format(number) for number in range(20)]
    assert read(table(text=others, sentence=clean)) == {"und": clean}
    assert "--column comment" in refusal(table(text=others, comment=clean, reply=clean[::-1]))


def test_a_prompt_with_no_reply_or_of_ids_does_not_displace_the_text(read, clean):
    assert read(table(instruction=["Translate it."] * 20, text=clean)) == {"und": clean}
    assert read(table(input=[f"{n}.wav" for n in range(20)], output=["ok"] * 20, sentence=clean)) == {"und": clean}


def test_titles_and_labels_are_not_measured_in_place_of_a_missing_text(read, refusal, clean):
    titles, labels = [text[:60].rstrip(" ,.") for text in clean], ["sport", "politics"] * 10
    assert "no obvious text column" in refusal(table(id=range(20), title=titles, label=labels))
    assert "no obvious text column" in refusal(table(id=range(20), label=labels))
    late = [""] * 220 + clean
    assert "no obvious text column" in refusal(table(title=[f"Номер {n}." for n in range(240)], comment=late))
    assert "--column text" in refusal(table(title=titles * 12, text=late))
    assert read("a.csv", column="text") == read(table(label=labels * 12, text=late)) == {"und": clean}


def test_text_nested_in_lists_is_offered_and_read(write, read, refusal, clean):
    articles = [{"title": f"Стаття {n}", "paragraphs": [{"context": text, "qas": []}]} for n, text in enumerate(clean)]
    assert "--column paragraphs.context" in refusal(write("a.json", json.dumps({"version": "1.1", "data": articles})))
    assert read("a.json", column="paragraphs.context") == {"und": clean}
    flat = [{"context": text, "question": f"Що це, {n}?", "answers": {"text": ["так"]}} for n, text in enumerate(clean)]
    assert "no obvious text column" in refusal(write("b.jsonl", flat))


@pytest.mark.parametrize("first", [4, 300])
def test_records_may_change_to_another_usual_key(write, read, clean, caplog, first):
    later = [{"content": clean[1]}, {"Text": clean[2]}, {"messages": [{"role": "user", "content": clean[3]}]}]
    found = read(write("a.jsonl", [{"text": clean[0]}] * first + later[: 1 if first < 200 else 3]))
    assert found == {"und": [clean[0]] * first + clean[1 : 2 if first < 200 else 4]}
    assert not caplog.text


@pytest.mark.parametrize("first", [4, 300])
def test_text_under_an_unknown_key_is_not_called_blank(write, read, refusal, clean, caplog, first):
    write("a.jsonl", [{"text": clean[0]}] * first + [{"story": clean[1]}] * 2)
    assert f"line {first + 1} has no text in text, but has some in story" in refusal("a.jsonl")
    assert len(read("a.jsonl", column="text")["und"]) == first
    assert "Skipped 2 records with no field text" in caplog.text


def test_joined_tables_with_two_text_columns_are_asked_about(read, refusal, clean):
    table(text=clean[:4] + [""] * 16, content=[""] * 4 + clean[4:])
    assert "has some in content" in refusal("a.csv")
    assert read("a.csv", column="text,content") == {"und": clean}


@pytest.mark.parametrize("extension", ["jsonl", "parquet"])
def test_a_late_shard_may_have_another_key(read, refusal, clean, extension):
    def shard(number, key):
        frame = polars.DataFrame({"url": ["http://a/1"] * 2, key: clean[:2]})
        (frame.write_ndjson if extension == "jsonl" else frame.write_parquet)(f"{number}.{extension}")

    for number in range(36):
        shard(number, "text" if number < 34 else "content")
    assert read(".") == {"und": clean[:2] * 36}
    shard(36, "story")
    assert f"36.{extension}" in refusal(".")


def test_an_optional_field_that_first_comes_late_is_read(write, read):
    records = [{"instruction": "Q", "output": "A"}] * 300 + [{"instruction": "Q", "input": "I", "output": "A"}]
    assert read(write("a.jsonl", records))["und"][-3:] == ["Q", "I", "A"]


def test_a_second_list_of_the_same_records_is_read(write, read):
    assert read(write("a.json", '{"data": [{"text": "a"}], "test": [{"text": "b"}]}')) == {"und": ["a", "b"]}


RESULT = json.dumps({"hit": "Знайдено"})
TOOL_CHATS = {
    "openai": [
        {"role": "user", "content": "Q"},
        {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "1", "content": RESULT},
        {"role": "assistant", "content": "A", "tool_calls": None},
    ],
    "sharegpt": [
        {"from": "human", "value": "Q"},
        {"from": "function_call", "value": '{"name": "f"}'},
        {"from": "observation", "value": RESULT},
        {"from": "gpt", "value": "A"},
    ],
    "anthropic": [
        {"role": "user", "content": "Q"},
        {"role": "assistant", "content": [{"type": "tool_use", "name": "f", "input": {"text": "x"}}]},
        {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "text", "text": RESULT}]}]},
        {"role": "assistant", "content": [{"type": "text", "text": "A"}]},
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Q"}]},
        {"role": "model", "parts": [{"functionCall": {"name": "f"}}]},
        {"role": "user", "parts": [{"functionResponse": {"response": RESULT}}]},
        {"role": "model", "parts": [{"text": "A"}]},
    ],
}


@pytest.mark.parametrize("wrap", [lambda turns: {"messages": turns}, list])
@pytest.mark.parametrize("shape", TOOL_CHATS)
def test_tool_turns_are_counted_and_not_measured(write, read, caplog, shape, wrap):
    assert read(write("a.jsonl", [wrap(TOOL_CHATS[shape])] * 3)) == {"und": ["Q", "A"] * 3}
    assert "Skipped 3 tool calls" in caplog.text and "Skipped 3 tool results" in caplog.text
    assert "blank" not in caplog.text


def test_a_tool_turn_that_is_a_record_of_its_own_is_not_measured(write, read, caplog):
    assert read(write("a.json", json.dumps(TOOL_CHATS["openai"]))) == {"und": ["Q", "A"]}
    assert "Skipped 1 tool result" in caplog.text


def test_a_turn_of_an_unknown_shape_is_counted(write, read, caplog):
    assert read(write("a.jsonl", [{"messages": [{"content": "Q"}, {"said": "An answer."}]}])) == {"und": ["Q"]}
    assert "1 turn with its text under an unknown key" in caplog.text


@pytest.mark.parametrize("depth", [500, 900, 5000])
@pytest.mark.parametrize("before", [0, 300])
def test_deep_nesting_gets_one_message(write, refusal, depth, before):
    content = '{"text": "a"}\n' * before + '{"text": ' + "[" * depth + '"a"' + "]" * depth + "}\n"
    assert refusal(write("a.jsonl", content)).startswith("a.jsonl")


def test_error_cells_are_blank(read, both, caplog):
    english, ukrainian = both.values()
    broken = ["#N/A", "#VALUE!", *ukrainian[2:]]
    book = openpyxl.Workbook()
    for row in [("en", "uk"), *zip(english, broken, strict=True)]:
        book.active.append(row)
    book.save("a.xlsx")
    assert read("a.xlsx") == read(table(en=english, uk=broken)) == {code: texts[2:] for code, texts in both.items()}
    assert "Skipped 2 error cells (first: a.xlsx, row 2)" in caplog.text


@pytest.mark.parametrize(("titles", "languages"), [(("Mar", "May"), ["und"]), (("en", "uk"), ["eng_Latn", "ukr_Cyrl"])])
def test_sheets_are_named_for_languages_as_files_are(both, caplog, titles, languages):
    book = openpyxl.Workbook()
    book.active.sheet_state = "hidden"
    for title, texts in zip(titles, both.values(), strict=True):
        sheet = book.create_sheet(title)
        for text in ["text", *texts]:
            sheet.append([text])
    book.save("a.xlsx")
    assert open_corpus("a.xlsx").languages == languages
    assert "and not Sheet" in caplog.text


def test_unpunctuated_phrases_under_text_are_read_beside_a_longer_column(read, clean, caplog):
    phrases = [" ".join(text.lower().split()[:3]).rstrip(",") for text in clean]
    assert read(table(text=phrases, description=clean)) == {"und": phrases}
    assert "reading text and not description" in caplog.text


def test_single_words_under_text_are_never_replaced_by_another_column_unasked(refusal, sample):
    words = list(dict.fromkeys(filter(str.isalpha, " ".join(sample("eng_Latn")).split())))[:20]
    assert "--column text or --column definition" in refusal(table(text=words, definition=sample("eng_Latn")[:20]))


@pytest.mark.parametrize("label", ["", "Benchmark"])
def test_common_voice_is_read_from_its_sentences(read, clean, label):
    clips = [f"clip_{number}.mp3" for number in range(20)]
    assert read(table(path=clips, sentence=clean, segment=[label] + [""] * 19)) == {"und": clean}


def test_a_glossary_keeps_a_language_that_writes_its_terms_as_one_word(read):
    terms = {"en": ["power supply", "hard disk"], "de": ["Netzteil", "Festplatte"], "uk": ["блок живлення", "диск"]}
    assert read(table(**terms))["deu_Latn"] == terms["de"]


@pytest.mark.parametrize("placeholder", ["-", "N/A", "TODO"])
def test_a_translation_that_is_mostly_placeholders_is_still_a_column(read, sample, clean, placeholder):
    unfinished = clean[:6] + [placeholder] * 14
    assert read(table(en=sample("eng_Latn")[:20], de=sample("deu_Latn")[:20], uk=unfinished))["ukr_Cyrl"] == unfinished


def test_a_column_named_for_a_language_that_is_not_read_is_named(read, sample, clean, caplog):
    assert len(read(table(en=sample("eng_Latn")[:20], uk=clean, de=["TODO"] * 20, id=range(20)))) == 2
    assert "reading en, uk and not de." in caplog.text


def test_a_file_of_other_columns_does_not_join_the_texts_in_its_folder(write, refusal, clean):
    write("crawl/a.jsonl", [{"text": text} for text in clean])
    write("crawl/errors.jsonl", [{"url": f"u{n}", "error": f"Host {n} did not answer."} for n in range(5)])
    assert "errors.jsonl has no usual text column" in refusal("crawl")


def test_turns_that_nest_their_role_or_their_content_are_read(write, read, clean):
    exported = [{"author": {"role": role}, "content": {"parts": [clean[0]]}} for role in ("user", "tool")]
    langchain = [{"type": kind, "data": {"content": clean[1]}} for kind in ("human", "tool")]
    assert read(write("a.jsonl", [{"messages": exported}, {"messages": langchain}])) == {"und": clean[:2]}


def test_markdown_may_open_with_html(write, read):
    lines = ['<div align="center">', "A logo", "</div>", "# Title"]
    assert read(write("doc.md", "\n".join(lines))) == {"und": lines}


def test_an_array_of_bare_turns_is_one_conversation_and_a_log_is_not(write, clean):
    def records(turns):
        (batch,) = open_corpus(write("a.json", json.dumps(turns))).batches()
        assert batch.texts == clean
        return len(set(batch.record_numbers(0)))

    turns = [{"role": "user", "content": text} for text in clean]
    assert records(turns) == 1
    assert records([turn | {"id": number} for number, turn in enumerate(turns)]) == 20


def test_a_tool_call_in_tags_is_left_out(write, read, clean, caplog):
    turns = [{"from": "gpt", "value": text} for text in (clean[0], '<tool_call>\n{"name": "f"}\n</tool_call>')]
    assert read(write("a.jsonl", [{"conversations": turns}])) == {"und": clean[:1]}
    assert "Skipped 1 tool call" in caplog.text


def test_a_key_that_is_read_in_other_records_is_not_called_unread(write, read, clean, caplog):
    records = [{"messages": [{"role": "user", "content": clean[0]}]}, *({"text": text} for text in clean[1:])]
    assert read(write("a.jsonl", records)) == {"und": clean} and "and not" not in caplog.text


def test_a_passage_that_repeats_beside_its_questions_is_not_passed_over(write, read, refusal, clean, caplog):
    write("a.jsonl", [{"passage": clean[number // 5], "question": text} for number, text in enumerate(clean)])
    assert "--column passage,question" in refusal("a.jsonl")
    assert len(read("a.jsonl", column="passage,question")["und"]) == 40
    assert read(table(preamble=clean[:1] * 20, text=clean)) == {"und": clean}
    assert "reading text and not preamble" in caplog.text


@pytest.mark.parametrize("name", ["iso_639_3", "lang_id", "Language Name", "metadata.language"])
def test_lang_selects_rows_by_any_column_that_is_named_for_their_language(write, read, sample, name):
    def record(code, text):
        return {"text": text} | ({"metadata": {"language": code}} if "." in name else {name: code})

    english, swedish = sample("eng_Latn") * 4, sample("swe_Latn")
    write("a.jsonl", [record("eng", text) for text in english] + [record("swe", text) for text in swedish])
    assert read("a.jsonl", "swe") == {"swe_Latn": swedish}


def test_lang_does_not_label_rows_beside_a_column_that_lists_other_languages(write, read, refusal, sample):
    pairs = list(zip(sample("eng_Latn"), sample("swe_Latn"), strict=True))
    write("a.tsv", "".join(f"{n}\teng\t{one}\n{n}\tswe\t{other}\n" for n, (one, other) in enumerate(pairs)))
    write("b.jsonl", [{"talk": {"language": ["en", "sv"], "translation": pair}} for pair in pairs])
    for name, column in (("a.tsv", "2"), ("b.jsonl", "talk.language")):
        assert f"--lang-column {column}." in refusal(name, "swe")
        assert read(name, "swe", lang_column=column) == {"swe_Latn": sample("swe_Latn")}
    assert read(table(text=sample("swe_Latn"), spam=["no", "no", "no", "yes"] * 16), "swe")["swe_Latn"]


@pytest.mark.parametrize("odd", ["# A comment", "No translation.", "One.\tОдин.\t1"])
def test_one_odd_line_does_not_turn_a_table_into_text(write, read, refusal, both, odd):
    rows = list(map("\t".join, zip(*both.values(), strict=True)))
    assert "write tsv:a.txt" in refusal(write("a.txt", "\n".join([*rows[:5], odd, *rows[5:]])), "ukr")
    assert read("a.txt", "ukr", column="2")["ukr_Cyrl"][:5] == both["ukr_Cyrl"][:5]
    assert len(read("text:a.txt")["und"]) == 13


def test_text_in_a_turn_is_read_or_counted_and_can_be_chosen(write, read, refusal, clean, caplog):
    def chats(*keys):
        return write("a.jsonl", [{"conversation": [dict(zip(keys, clean[n:], strict=False))]} for n in (0, 2, 4)])

    assert read(chats("prompt", "completion")) == {"und": clean[:6]} and not caplog.text
    assert read(chats("user", "chatbot")) == {"und": clean[:6:2]}
    assert "Skipped 3 fields with further text inside a turn" in caplog.text
    assert read("a.jsonl", column="conversation.user,conversation.chatbot") == {"und": clean[:6]}
    assert "--column conversation.question,conversation.answer" in refusal(chats("question", "answer"))
    assert read("a.jsonl", column="conversation.question,conversation.answer") == {"und": clean[:6]}


def test_a_message_is_not_cut_where_its_formatting_changes(write, read):
    message = {"from": "Оля", "text": ["Це ", {"type": "bold", "text": "дуже"}, " добре."]}
    assert read(write("a.jsonl", [{"messages": [message]}])) == {"und": ["Це дуже добре."]}


@pytest.mark.parametrize("name", ["translation", "text"])
@pytest.mark.parametrize("save", [str, json.dumps])
def test_objects_that_were_saved_as_text_are_not_measured_unasked(read, refusal, both, name, save):
    cells = [save({"en": one, "uk": other}) for one, other in zip(*both.values(), strict=True)]
    assert "keys and brackets" in refusal(table(id=range(12), **{name: cells}))
    assert read("a.csv", column=name) == {"und": cells}
    assert len(read(table(prompt=both["eng_Latn"], completion=cells))["und"]) == 24


def test_a_table_that_is_sorted_by_language_is_not_put_under_one_label(write, read, refusal, sample):
    rows = {
        code: [{"text": text, "detected_language": code[:3]} for text in sample(code) * 4]
        for code in ("swe_Latn", "deu_Latn")
    }
    assert read(write("a.jsonl", rows["swe_Latn"] + rows["deu_Latn"]), "swe") == {"swe_Latn": sample("swe_Latn") * 4}
    assert "--lang-column detected_language" in refusal("a.jsonl", "deu")


@pytest.mark.parametrize(
    "other",
    [
        {"language": ["Python", "Rust", "Lua", "C++"] * 5},
        {"country": ["UA", "UK", "PL", "DE"] * 5},
        {"source_lang": ["en"] * 20, "target_lang": ["uk"] * 20},
        {"english": ["good", "poor"] * 10, "french": ["poor", "good"] * 10},
    ],
    ids=lambda other: next(iter(other)),
)
def test_labels_that_look_like_languages_leave_the_text_alone(read, clean, other):
    assert read(table(comment=clean, **other), "ukr") == {"ukr_Cyrl": clean}


def test_a_list_that_was_saved_as_text_is_not_measured_with_its_escapes(refusal, clean):
    assert "keys and brackets" in refusal(table(text=[json.dumps([text, text]) for text in clean]))


def test_the_column_that_is_suggested_is_the_likeliest(refusal, clean):
    message = refusal(table(system=[clean[0] * 3] * 20, number=[f"Стаття {n}." for n in range(20)], law=clean))
    assert "Choose one with --column law," in message


def test_turns_that_are_each_stored_as_json_are_parsed(write, read):
    """Hugging Face's datasets writes a list of its `Json` type in this way."""
    turns = [{"role": "user", "content": "Як справи?"}, {"role": "assistant", "content": "Добре."}]
    assert read(write("a.jsonl", [{"messages": list(map(json.dumps, turns))}])) == {"und": ["Як справи?", "Добре."]}
    plain = ["Відповідай у JSON.", '{"a": 1}']
    assert read(write("b.jsonl", [{"messages": plain}])) == {"und": plain}
