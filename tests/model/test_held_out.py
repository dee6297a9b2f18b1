"""`tune --held-out`: which text is measured, and that it is neither trained on nor overwritten."""

import json

import pytest

import tokstat
from tokstat import TokstatError
from tokstat.corpus import Reading, open_corpus
from tokstat.model.held_out import open_held_out


@pytest.fixture(autouse=True)
def texts(sample, tmp_path, monkeypatch):
    """Unlabelled training text, two held-out files, and a table whose rows name their language."""
    ukrainian, english, russian = map(sample, ("ukr_Cyrl", "eng_Latn", "rus_Cyrl"))
    monkeypatch.chdir(tmp_path)
    for name, lines in {"train": ukrainian[:30], "own": ukrainian[30:34], "other": english[:4]}.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(lines), "utf-8")
    records = [{"text": line, "lang": code} for code, lines in (("uk", ukrainian), ("ru", russian)) for line in lines]
    (tmp_path / "table.jsonl").write_text("\n".join(map(json.dumps, records)))


def tune(folder, corpus="train.txt", output="out", **options):
    return tokstat.tune(folder, corpus, output, **{"steps": 2, "length": 16, "batch_size": 2} | options)


def held_out(spec, languages=None, corpus="train.txt", lang=None, **reading):
    drawn = open_held_out(spec, languages, 5, open_corpus(corpus, lang, Reading(**reading)), lang)
    return {batch.language: batch.texts for batch in drawn.batches}


def test_each_language_is_measured_before_and_after_as_evaluate_would(exported):
    options = {"held_out": "sample", "held_out_languages": "ukr,eng,rus", "held_out_segments": 4, "seed": 2}
    result = tune(exported("tied"), **options)
    expected = [
        (step, row["language"], 4, pytest.approx(row["bits_per_byte"], rel=1e-6))
        for step, model in ((0, exported("tied")), (2, "./out"))
        for row in tokstat.evaluate(model, "sample", "ukr,eng,rus", sample=4, seed=2).rows
    ]
    assert [(row["step"], row["language"], row["segments"], row["bits_per_byte"]) for row in result.rows] == expected
    assert result.signature["held_out"] == 4 and "sample" in result.signature["held_out_corpus"]
    assert "a random 4 of" in result.views[0].title


def test_all_of_the_training_text_is_trained_on_except_what_is_also_held_out(exported, sample):
    def trained_text(output, lines, held):
        return tune(exported("tied"), {"ukr": lines}, output, held_out={"ukr": held}, steps=1).signature["corpus_hash"]

    lines = sample("ukr_Cyrl")
    apart = trained_text("apart", lines[:2], lines[10:12])
    assert trained_text("overlapping", [lines[0], lines[5], lines[1], lines[5]], lines[5:7]) == apart
    assert trained_text("shorter", lines[:1], lines[10:12]) != apart  # one segment is enough: none is split off


def test_parallel_text_gives_the_same_rows_in_each_language_whatever_limits_the_training_text(sample):
    drawn = held_out("sample", "ukr,eng,rus", limit=2, sample=1)
    rows = [[sample(language).index(text) for text in texts] for language, texts in drawn.items()]
    assert len(rows[0]) == 5 and rows == [rows[0]] * 3 and rows[0] != list(range(5))


def test_ntrex_is_read_in_the_chosen_languages(mirror):
    drawn = held_out("ntrex", "ukr,eng")
    lines = (mirror / "NTREX-128/newstest2019-ref.ukr.txt").read_text("utf-8").splitlines()
    assert list(drawn) == ["ukr_Cyrl", "eng_Latn"] and set(drawn["ukr_Cyrl"]) < set(map(str.rstrip, lines))


@pytest.mark.parametrize(
    ("spec", "options", "expected"),
    [
        ("sample", {"lang": "ukr", "languages": ["eng", "rus"]}, "eng_Latn rus_Cyrl"),
        ("sample", {"lang": "ukr"}, "ukr_Cyrl"),
        (["sample"], {"corpus": ["ukr=train.txt", "eng=other.txt"]}, "ukr_Cyrl eng_Latn"),
        ("sample", {"corpus": ["ukr=train.txt", "eng=other.txt"], "lang": "all"}, "ukr_Cyrl eng_Latn"),
        ("sample", {"corpus": "table.jsonl", "lang_column": "lang"}, "rus_Cyrl ukr_Cyrl"),
        (["ukr=own.txt", "eng=other.txt"], {"lang": "ukr"}, "ukr_Cyrl eng_Latn"),
        (["ukr=own.txt", "eng=other.txt"], {"languages": "eng"}, "eng_Latn"),
        ("own.txt", {"lang": "ukr"}, "ukr_Cyrl"),
        ("other.txt", {"lang": "ukr", "languages": "eng"}, "eng_Latn"),
        ("own.txt", {}, "und"),
    ],
)
def test_the_languages_that_are_measured(spec, options, expected):
    assert list(held_out(spec, **options)) == expected.split()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"held_out": 50}, "use --held-out-segments 50"),
        ({"held_out": 0}, "use --held-out-segments 0"),
        ({"held_out": ["50"]}, "use --held-out-segments 50"),
        ({"held_out_segments": 0}, "--held-out-segments must be above 0"),
        ({"held_out_languages": "eng"}, "Name one, as in --held-out ntrex"),
        ({"held_out": "sample"}, r"train\.txt is not labelled.* --held-out-lang ukr,eng"),
        ({"held_out": "sample", "languages": "bul"}, "--held-out: .* has no bul.* --held-out-lang"),
        ({"held_out": "other.txt", "languages": "ukr"}, r"other\.txt is in the wrong script for Ukrainian"),
        ({"held_out": "missing.txt"}, r"--held-out: missing\.txt: no such file"),
        ({"held_out": "train.txt"}, "given as both"),
        ({"held_out": ["ukr=./train.txt", "eng=other.txt"]}, r"train\.txt is given as both"),
        ({"corpus": ["sample"], "languages": "ukr", "held_out": "sample"}, "sample.* is given as both"),
    ],
)
def test_bad_held_out_options_are_refused_before_the_model_is_opened(options, message, tmp_path):
    before = set(tmp_path.iterdir())
    with pytest.raises(TokstatError, match=message):
        tune("no/model", **options)
    assert set(tmp_path.iterdir()) == before


def test_the_held_out_file_is_an_input_that_no_output_replaces(exported, tmp_path):
    result = tune(exported("tied"), held_out="own.txt")
    with pytest.raises(TokstatError, match="would destroy"):
        result.save("own.txt", "json")
    (tmp_path / "own.txt").rename("out/own.txt")
    with pytest.raises(TokstatError, match=r"would destroy the input .*own\.txt"):
        tune(exported("tied"), held_out="out/own.txt", force=True)


def test_a_file_whose_name_is_a_number_is_a_corpus(exported, tmp_path):
    (tmp_path / "own.txt").rename("2024")
    assert tune(exported("tied"), held_out="2024").rows[0]["segments"] == 4
