import csv
import io
import json
import warnings

import openpyxl
import polars
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokstat.corpus import open_corpus, read_records
from tokstat.corpus.file import SEGMENT_BYTES


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def workbook(name, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)
    return name


@pytest.fixture
def rows(both):
    return [["id", "English", "uk"], *([number, *pair] for number, pair in enumerate(zip(*both.values(), strict=True)))]


@pytest.mark.parametrize(
    "save",
    [
        as_csv,
        lambda rows: as_csv(rows, delimiter=";").encode("utf-8-sig"),
        lambda rows: as_csv(rows, delimiter="\t").encode("utf-16"),
        lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL, delimiter="\t"),
        lambda rows: "sep=;\n" + as_csv(rows, delimiter=";"),
        lambda rows: as_csv([["Text", "", ""], ["", "", ""], *rows]),
        lambda rows: as_csv([["Exported", "today"], ["Language", "Ukrainian"], [], *rows]),
        lambda rows: as_csv([["", "Original", "Ours"], *rows]),
        lambda rows: as_csv([*rows[:3], [], ["", "", ""], rows[0], *rows[3:]]),
        lambda rows: as_csv([*row[::-1], ""] for row in rows),
        lambda rows: "id, English, uk\n" + as_csv(rows[1:], quoting=csv.QUOTE_ALL).replace('","', '", "'),
        lambda rows: as_csv([["No", "text_en ", "Target (UK)"], *rows[1:]]),
    ],
)
def test_columns_named_for_languages_are_parallel_however_the_table_is_saved(write, read, rows, both, save):
    assert read(write("a.CSV", save(rows))) == both
    assert open_corpus("a.CSV").parallel


@given(
    st.lists(st.text('aї ,;"\t\n\u2028', min_size=1).map(lambda text: f"{text}."), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back(write, read, texts, separator):
    write("a.csv", as_csv([("id", "text", "n"), *((1, text, 2) for text in texts)], delimiter=separator))
    assert read("a.csv") == {"und": texts}


@pytest.mark.parametrize(
    "english",
    [
        ['"Go," he said.', "Well, no.", 'A 5" nail.'],
        ['"It began here', "and went on", 'to here."'],
        ['"Hello."', "Yes, hello.", "Bye."],
        ['"Never closed', "Next.", "Last."],
    ],
)
def test_quotes_in_a_raw_tsv_are_text(write, read, english):
    write("a.tsv", "en\tuk\n" + "".join(f"{text}\tТак.\n" for text in english))
    assert read("a.tsv") == {"eng_Latn": english, "ukr_Cyrl": ["Так."] * 3}


def test_a_broken_csv_is_refused_by_line(write, refusal):
    assert "line 3: 3 cells" in refusal(write("a.csv", "id,text\n1,fine\n2,one, two\n"))
    assert "line 3: a quote" in refusal(write("b.csv", 'id,text\n1,fine\n2,"open\n3,more\n'))


@pytest.mark.parametrize("header", ["text\n", "Review\n", ""])
def test_one_column_keeps_its_commas(write, read, both, header):
    english = both["eng_Latn"]
    assert read(write("raw.csv", header + "\n".join(english))) == {"und": english}
    assert read(write("quoted.csv", header + as_csv([text] for text in english))) == {"und": english}


@pytest.mark.parametrize("name", ["tatoeba-eng-ukr.tsv", "tatoeba-eng-ukr.txt"])
def test_a_table_with_no_header_asks_for_its_columns_and_loses_no_row(write, read, refusal, name):
    write(name, "No\tНі\tCC-BY, by someone\nHi.\tПривіт.\tCC-BY, by another\nGo on.\tДалі.\tCC-BY, by a third\n")
    assert "--column eng=1,ukr=2" in refusal(name)
    expected = {"eng_Latn": ["No", "Hi.", "Go on."], "ukr_Cyrl": ["Ні", "Привіт.", "Далі."]}
    assert read(name, column="eng=1,ukr=2") == read(name, "eng,ukr", column="1,2") == expected


def test_names_that_only_happen_to_be_codes_are_not_languages(write, read, both):
    texts = both["ukr_Cyrl"]
    header = ["id", "no", "src", "cat", "url", "label", "chat", "text"]
    rows = [[f"doc_{n}", n, "news site", "sport", f"http://a/{n}", "good one", "room", t] for n, t in enumerate(texts)]
    assert read(write("a.csv", as_csv([header, *rows]))) == {"und": texts}


def test_id_is_indonesian_where_it_holds_prose_and_a_rare_code_a_language_with_lang(write, read, caplog):
    write("a.csv", "en,id,hsb\nGood morning,Selamat pagi,Dobre ranje\nThank you,Terima kasih,Wulki dźak\n")
    assert list(read("a.csv")) == ["eng_Latn", "ind_Latn"]
    assert "reading en, id and not hsb" in caplog.text
    assert list(read("a.csv", "hsb", "eng")) == ["hsb_Latn", "eng_Latn"]


@pytest.mark.parametrize("header", [("src", "tgt"), ("English", "Ukranian"), ("en-GB", "en-US")])
def test_an_unclear_table_lists_its_columns_and_shows_the_option(write, read, refusal, both, header):
    write("a.csv", as_csv([header, *zip(*both.values(), strict=True)]))
    message = refusal("a.csv")
    assert all(part in message for part in (*header, f"--column {header[0]}"))
    assert read("a.csv", column=f"eng={header[0].upper()},uk={header[1]}") == both
    assert f"Did you mean {header[1]}" in refusal("a.csv", column=header[1] + "x")


def test_selection_reads_the_baseline_too_and_a_blank_drops_its_row(write, read, caplog):
    write("a.csv", "en,uk,sv\nOne.,Один.,\nTwo.,,Två.\nThree.,Три.,Tre.\n")
    assert read("a.csv", "Ukrainian", "eng") == {"ukr_Cyrl": ["Один.", "Три."], "eng_Latn": ["One.", "Three."]}
    assert "Skipped 1 row with a blank in some language (first: a.csv, line 3)" in caplog.text
    assert read("swe=a.csv") == {"swe_Latn": ["Två.", "Tre."]}


def test_a_language_column_groups_rows_and_lang_selects_them(write, read, refusal, caplog):
    write("a.csv", "text,Lang\nOne,en\nОдин,uk\nTwo,English\nДва,ukr_Cyrl\n???,xx\n")
    english, ukrainian = ["One", "Two"], ["Один", "Два"]
    assert read("a.csv", lang_column="lang") == {"eng_Latn": english, "ukr_Cyrl": ukrainian, "und": ["???"]}
    assert "no known language for 1" in caplog.text
    assert read("a.csv", "uk", lang_column="lang") == read("a.csv", "uk") == {"ukr_Cyrl": ukrainian}
    assert "has no swe" in refusal("a.csv", "swe", lang_column="lang")
    assert "names no language" in refusal(write("b.csv", "text,n\nOne,1\n"), lang_column="n")


def test_a_script_in_brackets_is_kept(write, read):
    write("a.csv", "Chinese (Simplified),Chinese (Traditional),Serbian (Latin)\n你们好,你們好,Zdravo svima\n")
    assert list(read("a.csv")) == ["zho_Hans", "zho_Hant", "srp_Latn"]


def test_the_header_that_pandas_writes_is_not_text(write, read):
    assert read(write("a.csv", ",text\n0,Hello there\n1,Bye\n")) == {"und": ["Hello there", "Bye"]}


def test_prose_that_begins_like_a_header_is_prose(write, read):
    lines = ["Title\tSubtitle", "Some prose.", "More prose."]
    assert read(write("a.txt", "\n".join(lines))) == {"und": lines}


def test_a_column_of_plain_text_is_refused(write, refusal):
    assert "no columns" in refusal(write("a.txt", "One, two.\n"), column="text")


def test_a_workbook_gives_its_table_under_titles_and_past_notes(read, rows, both, caplog):
    shifted = [["Our translations"], [], *([None, *row] for row in rows[:5])]
    workbook(
        "a.xlsx", Notes=[["Checked on Monday."]], First=shifted, Second=[[None, *row] for row in rows[:1] + rows[5:]]
    )
    assert read("a.xlsx") == both
    assert "not Notes" in caplog.text
    assert read("a.xlsx#notes") == {"und": ["Checked on Monday."]}


def test_parquet_strings_are_exact_and_nested_translations_parallel(read, both):
    polars.DataFrame({"id": [1, 2, 3], "text": [" a \n b ", None, "c"]}).write_parquet("a.parquet")
    assert read("a.parquet") == {"und": [" a \n b ", "c"]}
    pairs = [{"en": english, "uk": ukrainian} for english, ukrainian in zip(*both.values(), strict=True)]
    polars.DataFrame({"translation": pairs}).write_parquet("b.parquet", row_group_size=5)
    assert read("b.parquet") == both


def test_parquet_maps_are_records_and_times_are_passed_over(read):
    pairs = pyarrow.array([[("en", "Yes."), ("uk", "Так.")]], pyarrow.map_(pyarrow.string(), pyarrow.string()))
    table = pyarrow.table({"at": pyarrow.array([1], pyarrow.timestamp("ns")), "translation": pairs})
    pyarrow.parquet.write_table(table, "a.parquet")
    assert read("a.parquet") == {"eng_Latn": ["Yes."], "ukr_Cyrl": ["Так."]}


def test_records_come_alike_from_every_format(write):
    records = [{"good": "a, b", "bad": "b a"}, {"good": "c", "bad": "d"}]
    table = [list(records[0]), *(list(record.values()) for record in records)]
    polars.DataFrame(records).write_parquet("a.parquet")
    names = [write("a.jsonl", records), write("a.json", json.dumps(records)), workbook("a.xlsx", Sheet=table)]
    for name in [*names, "a.parquet", write("a.csv", "A title\n" + as_csv(table, delimiter=";"))]:
        assert [record for _, record in read_records(name)] == records
    assert [line for line, _ in read_records("a.csv")] == [3, 4]
    assert list(read_records(write("a.txt", "one\n\ntwo \n"))) == [(1, {"text": "one"}), (3, {"text": "two"})]


def test_real_tatoeba_keeps_its_quotes(data, read):
    path = data / "files" / "tatoeba-eng-swe.tsv"
    english, swedish, _ = zip(*(line.split("\t") for line in path.read_text("utf-8").splitlines()), strict=True)
    assert read(path, column="eng=1,swe=2") == {"eng_Latn": list(english), "swe_Latn": list(swedish)}


def test_a_translation_under_a_name_that_is_no_known_language_is_not_dropped_in_silence(write, read, caplog):
    write("a.csv", "id,en,ua,Svenska\n1,Good morning,Добрий ранок,God morgon\n2,Thank you,Дякую,Tack så mycket\n")
    assert list(read("a.csv")) == ["eng_Latn", "ukr_Cyrl"]
    assert "reading en, ua and not Svenska" in caplog.text


@pytest.mark.parametrize(("name", "lang_column"), [("lang", None), ("lang", "lang"), ("tongue", "tongue")])
def test_two_columns_are_not_taken_for_two_languages_where_rows_name_their_own(write, read, name, lang_column):
    write("a.csv", f"{name},question,answer\nuk,Що це?,Кіт.\nen,What is it?,A cat.\n")
    expected = {"ukr_Cyrl": ["Що це?", "Кіт."], "eng_Latn": ["What is it?", "A cat."]}
    assert read("a.csv", "ukr,eng", column="question,answer", lang_column=lang_column) == expected


def test_columns_chosen_by_number_keep_a_first_row_that_looks_like_names(write, read, caplog):
    write("a.tsv", "Good morning\tДобрий ранок\nHow are you?\tЯк справи?\nWell, thanks.\tДобре, дякую.\n")
    assert read("a.tsv", column="eng=1,ukr=2")["ukr_Cyrl"] == ["Добрий ранок", "Як справи?", "Добре, дякую."]
    assert read("a.tsv", column="Добрий ранок") == {"und": ["Як справи?", "Добре, дякую."]}
    assert read(write("b.csv", "Good morning\nHow are you?\nI am well.\n")) and "--column 1" in caplog.text
    assert len(read("b.csv", column="1")["und"]) == 3


def test_a_long_cell_is_read_without_changing_the_csv_modules_limit(write, read):
    limit = csv.field_size_limit()
    long = "One, two. " * limit + "End."
    assert read(write("a.csv", as_csv([["id", "text"], [1, "Yes, short."], [2, long]]))) == {
        "und": ["Yes, short.", long]
    }
    assert csv.field_size_limit() == limit < SEGMENT_BYTES


def test_openpyxls_warnings_are_hidden_without_changing_the_filters(read):
    book = openpyxl.Workbook()
    for row in [("text", "at"), ("Some text.", 10**9)]:
        book.active.append(row)
    book.active["B2"].number_format = "yyyy-mm-dd"  # openpyxl warns that the date is out of range
    book.save("a.xlsx")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        filters = list(warnings.filters)
        assert read("a.xlsx") == {"und": ["Some text."]}
        assert warnings.filters == filters
    assert not caught
