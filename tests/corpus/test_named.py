import copy
import hashlib
import tarfile
from pathlib import Path

import icu4py
import pytest

from tokstat import store
from tokstat.corpus import named, open_corpus
from tokstat.measure.counting import count_tokens
from tokstat.measure.survey import survey


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@pytest.fixture
def catalog(monkeypatch):
    entries = copy.deepcopy(named.catalog())
    monkeypatch.setattr(named, "catalog", lambda: entries)
    return entries


@pytest.fixture
def flores(write, catalog, both):
    """Twelve lines of the sample in FLORES's layout, as a folder and as its archive."""
    for code, lines in both.items():
        write(f"flores200_dataset/devtest/{code}.devtest", " \n".join(lines) + "\n")
    write("flores200_dataset/metadata_devtest.tsv", "URL\tdomain\n" + "a\tx\n" * 5 + "b\tx\n" * 7)
    with tarfile.open("flores.tar.gz", "w:gz") as archive:
        archive.add("./flores200_dataset")
    catalog["flores"].update(sha256=sha256("flores.tar.gz"), languages=list(both), splits={"devtest": 12})
    return catalog["flores"]


def test_the_sample_is_parallel_in_passages_and_says_who_wrote_it(sample):
    corpus = open_corpus("sample", ["Māori,uk"], baseline="eng")
    assert (corpus.languages, corpus.baseline, corpus.parallel) == (["mri_Latn", "ukr_Cyrl"], "eng_Latn", True)
    assert corpus.name == "the model-written sample"
    batches = list(corpus.batches())
    assert [batch.texts for batch in batches] == list(map(sample, ["mri_Latn", "ukr_Cyrl", "eng_Latn"]))
    assert batches[0].documents == [line // 4 for line in range(64)]


def test_the_sample_stands_in_only_when_no_corpus_is_named(refusal, caplog):
    assert open_corpus(None, ["ukr"]).name == "the model-written sample, standing in for FLORES-200"
    assert "model-written sample stands in" in caplog.text
    message = refusal("flores", "ukr")
    assert "https://dl.fbaipublicfiles.com/nllb/flores200_dataset.tar.gz" in message
    assert "TOKSTAT_MIRROR" in message


def test_a_misspelt_language_gets_close_matches_and_no_stand_in(refusal, caplog):
    assert "Did you mean Ukrainian" in refusal(None, "Ukranian")
    assert not caplog.text


def test_flores_is_downloaded_once_and_a_damaged_cache_is_rebuilt(flores, server, read, both, monkeypatch):
    flores["url"] = f"{server}/flores.tar.gz"
    assert read(None) == both
    monkeypatch.setenv("TOKSTAT_OFFLINE", "1")
    (repacked,) = store.home().rglob("*.zip")
    good = repacked.read_bytes()
    for damaged in (good[:100], good[:300] + bytes(20) + good[320:]):
        repacked.write_bytes(damaged)
        assert read("flores") == both
    assert next(open_corpus().batches()).documents == [0] * 5 + [1] * 7


def test_a_mirror_comes_first_and_a_cut_file_in_it_is_refused(flores, write, read, refusal, both, monkeypatch):
    monkeypatch.setenv("TOKSTAT_MIRROR", ".")
    assert read(None) == both
    write("flores200_dataset/devtest/ukr_Cyrl.devtest", "one line\n")
    assert "FLORES's has 12" in refusal(None, "ukr")


def test_a_mirror_without_its_articles_gets_a_notice_and_another_signature(flores, monkeypatch, caplog):
    monkeypatch.setenv("TOKSTAT_MIRROR", ".")
    whole = survey(open_corpus("flores"), [], count_tokens).signature()
    assert not caplog.text
    Path("flores200_dataset/metadata_devtest.tsv").unlink()
    bare = survey(open_corpus("flores"), [], count_tokens).signature()
    assert [name for name in whole if whole[name] != bare[name]] == ["resampling"]
    assert "has no metadata_devtest.tsv" in caplog.text
    assert whole["icu"] == icu4py.icu_version


def test_ntrex_fetches_only_the_languages_asked_for_and_checks_them(catalog, server, write, read, refusal):
    files = catalog["ntrex"]["files"]
    catalog["ntrex"]["url"] = f"{server}/"
    files["ukr_Cyrl"][1] = sha256(write(files["ukr_Cyrl"][0], "Один\r\nДва\r\n"))
    assert read("ntrex", "uk") == {"ukr_Cyrl": ["Один", "Два"]}
    write(files["swe_Latn"][0], "Not the pinned file\r\n")
    assert "SHA-256" in refusal("ntrex", "sv")


def test_flores_has_its_published_shape(mirror):
    corpus = open_corpus(None, ["all"])
    assert (corpus.name, len(corpus.languages)) == ("FLORES-200 devtest", 204)
    (ukrainian,) = open_corpus("flores", ["ukr"]).batches()
    assert (len(ukrainian.texts), sum(map(len, ukrainian.texts))) == (1012, 134_446)
    assert ukrainian.documents[-1] + 1 == 281
    assert [len(batch.texts) for batch in open_corpus("flores:dev", ["zho"]).batches()] == [997, 997]


def test_every_ntrex_file_matches_its_hash(mirror, read, caplog):
    assert {len(texts) for texts in read("ntrex").values()} == {1997}
    usual = read("ntrex", "eng,fra,por,spa")
    for name in named.corpus_names():
        assert not name.startswith("ntrex:") or read(name, "eng,fra,por,spa") != usual
    assert "SHA-256" not in caplog.text


def test_ntrex_has_the_documents_that_its_authors_list(mirror):
    names = (mirror / "NTREX-128" / "DOCUMENT_IDS.tsv").read_text().split()
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    (batch,) = open_corpus("ntrex", ["ukr"]).batches()
    assert (len(numbers), batch.documents) == (123, [numbers[name] for name in names])


def test_only_ntrexs_burmese_gets_the_zawgyi_notice(mirror, read, caplog):
    read("flores", "mya")
    read("ntrex", "khm")
    assert not caplog.text
    read("ntrex", "mya")
    assert caplog.text.count("Zawgyi encoding") == 1
