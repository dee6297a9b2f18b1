import csv
import json
import random
from xml.sax.saxutils import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokstat.corpus import Findings, Reading, alignment, open_corpus, reader
from tokstat.corpus.named import catalog

UKRAINIAN = "ukr_Cyrl"


def objections(corpus, **reading):
    opened = open_corpus(corpus, None, Reading(**{"parallel": isinstance(corpus, dict)} | reading), "eng")
    assert opened.parallel
    list(opened.batches())
    return opened.not_translations


def slipped(english, other, at, by=1):
    """`other` lacks `by` lines after its first `at`."""
    return {"eng": english[:-by], "ukr": other[:at] + other[at + by :]}


def named_files(write, texts):
    return [write(f"news.{code}", "\n".join(lines)) for code, lines in texts.items()]


def line_of(reason):
    return int(reason.partition(":")[0].split()[-1])


@pytest.fixture(scope="module")
def pair(sample):
    return sample("eng_Latn"), sample(UKRAINIAN)


@pytest.fixture(scope="module")
def long_pair(pair):
    rows = random.Random(0).choices(list(zip(*pair, strict=True)), k=1500)
    return [row[0] for row in rows], [row[1] for row in rows]


@pytest.fixture
def flores(data):
    folder = data / "mirror" / "flores200_dataset" / "devtest"
    return lambda code: (folder / f"{code}.devtest").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("parallel", [False, True])
def test_unrelated_and_shifted_files_get_a_notice_that_says_why(parallel, pair, write, caplog):
    unrelated = named_files(write, {"eng": pair[0][32:], "ukr": pair[1][:32]})
    assert "do not match" in objections(unrelated, parallel=parallel)[UKRAINIAN]
    reason = objections(named_files(write, slipped(*pair, 0)), parallel=parallel)[UKRAINIAN]
    assert "news.ukr, line 1: they look more like the English text 1 row later" in reason
    assert f"No premium for ukr_Cyrl. {reason}" in caplog.text


@pytest.mark.parametrize("by", [1, 2, 7, 12])
def test_a_slip_half_way_through_a_short_text_is_found(by, pair):
    assert 26 <= line_of(objections(slipped(*pair, 28, by))[UKRAINIAN]) <= 32


@given(at=st.integers(0, 1300), by=st.integers(1, 100))
def test_a_slip_is_found_anywhere_and_by_any_distance(long_pair, monkeypatch, at, by):
    monkeypatch.setattr(alignment, "CHUNK_ROWS", 400)
    assert at - 10 <= line_of(objections(slipped(*long_pair, at, by))[UKRAINIAN]) <= at + 60


def test_a_slip_that_a_later_one_undoes_is_found(long_pair):
    english, ukrainian = long_pair
    ukrainian = ukrainian[:700] + ukrainian[701:740] + ["Зайвий рядок."] + ukrainian[740:]
    assert 695 <= line_of(objections({"eng": english, "ukr": ukrainian})[UKRAINIAN]) <= 706


def test_only_the_language_that_slipped_is_named(pair, sample):
    assert list(objections(slipped(*pair, 30) | {"tha": sample("tha_Thai")[:-1]})) == [UKRAINIAN]


def test_columns_and_translation_memories_are_checked_too(pair, write, tmp_path):
    rows = list(zip(*slipped(*pair, 30).values(), strict=True))
    with open("a.csv", "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        csv.writer(file).writerows([("en", "uk"), *rows])
    units = (
        f'<tu><tuv xml:lang="en"><seg>{escape(en)}</seg></tuv><tuv xml:lang="uk"><seg>{escape(uk)}</seg></tuv></tu>\n'
        for en, uk in rows
    )
    write("a.tmx", f"<tmx><body>\n{''.join(units)}</body></tmx>")
    for name in ("a.csv", "a.tmx"):
        reason = objections(str(tmp_path / "work" / name))[UKRAINIAN]
        assert f"from about {name}, line 3" in reason  # with no folder, as results get published


def test_a_limit_or_a_sample_hides_no_slip_in_what_it_measures(pair, long_pair):
    assert objections(slipped(*pair, 0), limit=3)
    assert objections(slipped(*pair, 30), sample=3)
    assert objections(slipped(*long_pair, 500), limit=510)
    assert not objections(slipped(*long_pair, 500), limit=490)
    assert not objections(slipped(*pair, 30), limit=20)


def test_the_verdict_is_there_before_reading(pair):
    assert open_corpus(slipped(*pair, 0), None, Reading(parallel=True)).not_translations


@pytest.mark.parametrize("chunk_rows", [4096, 200])
def test_batches_and_parts_change_nothing(chunk_rows, long_pair, write, monkeypatch):
    monkeypatch.setattr(alignment, "CHUNK_ROWS", chunk_rows)
    rows = zip(*slipped(*long_pair, 1100).values(), strict=True)
    write("a.jsonl", "\n".join(json.dumps({"en": en, "uk": uk}) for en, uk in rows))
    expected = objections("a.jsonl")
    assert 1095 <= line_of(expected[UKRAINIAN]) <= 1106
    monkeypatch.setattr(reader, "BATCH_BYTES", 1000)
    for part_bytes in (30_000, 500_000):
        corpus, total = open_corpus("a.jsonl", baseline="eng"), Findings()
        for part in corpus.parts(part_bytes):
            list(part.batches(findings := Findings()))
            total += findings
            assert total.alignment.waiting_rows < 2 * chunk_rows
        corpus.report(total)
        assert corpus.not_translations == expected


def test_with_too_few_lines_a_statement_stands_and_names_alone_do_not(write):
    texts = {"eng": ["Good day!", "How are you?"], "ukr": ["Доброго вам дня.", "Як ти?"]}
    assert not objections(texts)
    assert not objections(named_files(write, texts), parallel=True)
    assert not objections(write("a.csv", "en,uk\nGood day!,Доброго вам дня.\nHow are you?,Як ти?\n"))
    assert "add --parallel" in objections(named_files(write, texts))[UKRAINIAN]


def test_the_sample_passes_whole_in_cuts_and_sorted(sample, write):
    texts = {code: sample(code) for code in open_corpus("sample").languages}
    orders = [range(64), *(range(start, start + 20) for start in range(0, 45, 4))]
    orders += [sorted(range(64), key=lambda row: len(texts[code][row])) for code in ("eng_Latn", "jpn_Jpan")]
    for order in orders:
        assert not objections(
            named_files(write, {code: [lines[row] for row in order] for code, lines in texts.items()})
        )


@pytest.mark.slow
def test_every_flores_and_ntrex_language_passes_as_a_users_file(data):
    flores = data / "mirror" / "flores200_dataset"
    corpora = [{path.stem: path for path in (flores / split).iterdir()} for split in ("dev", "devtest")]
    ntrex = {code: data / "mirror" / "NTREX-128" / name for code, (name, _) in catalog()["ntrex"]["files"].items()}
    for files in (*corpora, ntrex):
        assert len(files) > 100
        assert not objections(files)


@pytest.mark.slow
def test_every_flores_language_fails_with_a_slip_half_way(flores):
    texts = {code: flores(code) for code in catalog()["flores"]["languages"]}
    found = objections(
        {code: lines[:-1] if code == "eng_Latn" else lines[:500] + lines[501:] for code, lines in texts.items()}
    )
    assert len(found) == 203
    assert all(480 <= line_of(reason) <= 520 for reason in found.values())


def test_short_and_sorted_sentences_pass(data, flores):
    files = data / "files"
    assert not objections([files / "tatoeba.ukr-eng.eng", files / "tatoeba.ukr-eng.ukr"])
    assert not objections(files / "tatoeba-eng-swe.tsv", column="eng=1,swe=2")
    assert not objections(files / "tico19-en-hi.tmx")
    rows = list(zip(flores("eng_Latn"), flores("jpn_Jpan"), strict=True))
    for key in (lambda row: len(row[0]), lambda row: len(row[0].split()), lambda row: len(row[0] + row[1])):
        english, japanese = map(list, zip(*sorted(rows, key=key), strict=True))
        assert not objections({"eng": english, "jpn": japanese})
    assert objections({"eng": sorted(english, key=len), "jpn": sorted(japanese, key=len)})


@pytest.mark.parametrize("placeholder", ["N/A", "-", "0", "TODO: translate"])
@pytest.mark.parametrize("side", ["eng", "ukr"])
def test_placeholders_withhold_the_premium_until_they_are_emptied(pair, placeholder, side):
    def unfinished(filler):
        texts = dict(zip(("eng", "ukr"), pair, strict=True))
        return texts | {side: [filler if row % 5 == 2 else text for row, text in enumerate(texts[side])]}

    reason = objections(unfinished(placeholder))[UKRAINIAN]
    assert reason.startswith("13 of the Ukrainian and English rows are not translations") and "item 3" in reason
    assert not objections(unfinished(""))
    assert not objections(unfinished(placeholder), limit=2)


def test_sentences_that_are_copies_of_the_original_withhold_the_premium(sample):
    english, german = sample("eng_Latn"), sample("deu_Latn")
    assert (
        "24 of the German lines are not" in objections({"eng": english, "deu": german[:40] + english[40:]})["deu_Latn"]
    )
    assert not objections({"eng": english, "deu": german[:62] + english[62:]})


def test_a_short_reply_with_many_translations_is_no_placeholder(pair):
    replies = ["Yes.", "Yeah.", "Yep.", "Right.", "Sure.", "Aye.", "Uh-huh."]
    assert not objections({"eng": pair[0] + replies, "ukr": pair[1] + ["Так."] * len(replies)})


def test_a_list_of_words_is_not_called_misaligned():
    english = "cat dog butterfly ant rainbow tea pineapple ear neighbour eye fox strawberry owl bee wardrobe sun"
    ukrainian = "кіт собака метелик мураха веселка чай ананас вухо сусід око лисиця полуниця сова бджола шафа сонце"
    for order in (1, -1):  # unrelated words would look no different
        assert not objections({"eng": english.split(), "ukr": ukrainian.split()[::order]})


def test_the_title_names_every_side_of_parallel_files(pair, write):
    assert open_corpus(named_files(write, {"en": pair[0], "uk": pair[1]})).name == "news.en + news.uk"


def test_scattered_rows_of_other_text_withhold_the_premium(long_pair):
    english, ukrainian = long_pair
    mined = [" ".join(ukrainian[row - 4 : row]) if row % 10 == 9 else text for row, text in enumerate(ukrainian)]
    assert "far too long or too short" in objections({"eng": english, "ukr": mined})[UKRAINIAN]


def test_short_copies_count_only_in_another_script(sample):
    english, german, ukrainian = ([text[:20] for text in sample(code)] for code in ("eng_Latn", "deu_Latn", "ukr_Cyrl"))
    half = [" " + english[row] if row % 2 else text for row, text in enumerate(ukrainian)]
    assert "32 of the Ukrainian lines are not" in objections({"eng": english, "ukr": half})[UKRAINIAN]
    names = [english[row] if row % 2 else text for row, text in enumerate(german)]
    assert not objections({"eng": english, "deu": names})
