"""Several languages in one extension, and the other languages of its script."""

import pytest
from sentencepiece import SentencePieceProcessor

from tokstat.characters import script_of
from tokstat.extend.plan import read_plan


@pytest.fixture
def mixed(run, small, sample):
    """Extend Mistral from 64 Ukrainian lines and 16 Greek ones."""
    corpus = {"ukr": sample("ukr_Cyrl"), "ell": sample("ell_Grek")[:16]}

    def extend(**options):
        result = run(**{"base": small("mistral"), "corpus": corpus, "tokens": 150, "force": True} | options)
        return result, {row["language"][:3]: row for row in result.details["languages"]}

    return extend


def count(path, lines):
    return sum(map(len, SentencePieceProcessor(str(path)).encode(lines)))


def test_each_language_has_a_row_with_its_tokens_and_fertility(mixed, small, sample, tmp_path):
    held_out = {"ukr": sample("rus_Cyrl"), "ell": sample("ell_Grek")[16:]}
    result, rows = mixed(held_out=held_out, words="whitespace")
    greek = [token for token in read_plan(tmp_path / "out").tokens if "Greek" in map(script_of, token.text)]
    assert (rows["ell"]["new_tokens"], rows["ukr"]["new_tokens"]) == (len(greek), 150 - len(greek))
    for language, lines in held_out.items():
        words = len(" ".join(lines).split())
        before, after = count(small("mistral").source.path, lines), count(tmp_path / "out" / "tokenizer.model", lines)
        assert rows[language]["tokens_per_word_before"] == pytest.approx(before / words)
        assert rows[language]["tokens_per_word_after"] == pytest.approx(after / words)
    assert "By language" in result.render()


def test_sampling_gives_the_small_language_more_tokens(mixed, tmp_path):
    greek = []
    for sampling in ("proportional", "alpha:0.5", "alpha:0"):
        result, rows = mixed(sampling=sampling)
        greek.append(rows["ell"]["new_tokens"])
        assert rows["ell"]["segments"] and rows["ukr"]["segments"]
    assert greek[0] < greek[1] < greek[2]
    assert result.signature["sampling"] == "alpha:0"
    weights = {text.language: text.weight for text in read_plan(tmp_path / "out").counted}
    assert weights["ukr_Cyrl"] == 1 and 3 < weights["ell_Grek"] < 5


def test_a_weight_makes_no_token_of_a_pair_seen_once(mixed, sample, tmp_path):
    result, _ = mixed(sampling="alpha:0", tokens=5000, held_out={"ukr": sample("rus_Cyrl"), "ell": ["Ναι"]})
    text = " " + " ".join(sample("ell_Grek")[:16] + sample("ukr_Cyrl"))
    assert "The corpus supports only" in result.details["shortfall"]
    assert all(text.count(token.text) > 1 for token in read_plan(tmp_path / "out").tokens)


def test_parity_favours_the_language_that_costs_more(mixed, small, sample, tmp_path):
    steer = {"ukr": sample("ukr_Cyrl")[:16], "ell": sample("ell_Grek")[:16]}

    def gap(**options):
        result, _ = mixed(**options)
        ukrainian, greek = (count(tmp_path / "out" / "tokenizer.model", lines) for lines in steer.values())
        return greek - ukrainian, result

    (plain, _), (steered, result) = gap(), gap(sampling="parity", steer=steer)
    assert 0 < steered < plain
    assert result.details["added_tokens"] == 150 and "steer_hash" in result.signature


@pytest.mark.slow
def test_a_cluster_learns_the_same_plan_under_sampling(mixed, sample, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("tokstat.measure.cluster.PART_BYTES", (20_000, 20_000))
    corpus = {"ukr": tmp_path / "a.txt", "ell": tmp_path / "b.txt"}
    for path, code, copies in zip(corpus.values(), ("ukr_Cyrl", "ell_Grek"), (60, 5), strict=True):
        path.write_text("\n".join(f"{line} {copy % 50}" for copy in range(copies) for line in sample(code)), "utf-8")
    options = {"corpus": corpus, "sampling": "unimax", "budget": 0.2}
    mixed(**options, output=tmp_path / "here")
    settings = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, **settings) as cluster:
        mixed(**options, cluster=cluster.scheduler_address)
    assert (tmp_path / "out" / "plan.json").read_bytes() == (tmp_path / "here" / "plan.json").read_bytes()
    assert read_plan(tmp_path / "out").counted[1].documents > 2


def test_without_flores_the_samples_other_languages_of_the_script_are_reported(
    run, small, sample, tmp_path, monkeypatch
):
    base = small("mistral")
    monkeypatch.delenv("TOKSTAT_MIRROR", raising=False)
    monkeypatch.setattr("tokstat.store.home", lambda: tmp_path / "empty cache")
    result = run(base=base, languages="ukr")
    (row,) = result.details["neighbours"]["languages"]
    paths = base.source.path, tmp_path / "out" / "tokenizer.model"
    before, after = (SentencePieceProcessor(str(path)).encode(sample("rus_Cyrl")) for path in paths)
    assert (row["language"], row["changed"]) == (
        "rus_Cyrl",
        sum(old != new for old, new in zip(before, after, strict=True)),
    )
    assert (row["tokens_before"], row["tokens_after"]) == (sum(map(len, before)), sum(map(len, after)))
    assert "change ids too: rus_Cyrl" in " ".join(result.summary) and "fetch flores" in " ".join(result.summary)


def test_with_flores_all_its_languages_of_the_script_are_reported(run, small, mirror):
    rows = run(base=small("mistral"), languages="ukr").details["neighbours"]["languages"]
    cyrillic = {path.stem for path in (mirror / "flores200_dataset" / "devtest").glob("*_Cyrl.devtest")}
    assert {row["language"] for row in rows} == cyrillic - {"ukr_Cyrl"}


def test_the_target_is_not_called_another_language(run, small, mirror):
    persian = (mirror / "NTREX-128" / "newstest2019-ref.fas.txt").read_text("utf-8").splitlines()[:50]
    named = run(base=small("mistral"), corpus=persian, languages="fas")
    others = {row["language"] for row in named.details["neighbours"]["languages"]}
    assert "arb_Arab" in others and "pes_Arab" not in others
    assert "Other languages" not in run(base=small("mistral"), corpus=persian, force=True).render()


def test_tokens_in_latin_script_are_measured_on_all_of_flores_english(run, small, mirror, tmp_path):
    swedish = (mirror / "NTREX-128" / "newstest2019-ref.swe.txt").read_text("utf-8").splitlines()[:200]
    english = run(base=small("mistral"), corpus=swedish, languages="swe").details["english"]
    lines = list(
        map(str.rstrip, (mirror / "flores200_dataset/devtest/eng_Latn.devtest").read_text("utf-8").splitlines())
    )
    paths = small("mistral").source.path, tmp_path / "out" / "tokenizer.model"
    before, after = (SentencePieceProcessor(str(path)).encode(lines) for path in paths)
    assert (english["segments"], english["changed"]) == (1012, sum(a != b for a, b in zip(before, after, strict=True)))
    assert english["changed"] > 0
