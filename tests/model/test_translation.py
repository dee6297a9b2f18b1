import csv
import json

import openpyxl
import pytest
import sacrebleu
import tokenizers
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import tokstat
from tokstat import TokstatError
from tokstat.characters import in_script
from tokstat.corpus import Reading
from tokstat.model.translation import read_translation_set, split_examples


@pytest.mark.slow
def test_translations_are_the_greedy_continuation_up_to_the_first_newline(direct):
    name = "distilbert/distilgpt2"
    english = ["Red.", "A dog.", "Good day.", "Two cats.", "The sea is blue.", "Water.", "One house."]
    maori = ["Whero.", "He kurī.", "Kia ora.", "E rua ngeru.", "He kikorangi te moana.", "Wai.", "Kotahi whare."]
    result = tokstat.evaluate(name, {"eng": english, "mri": maori}, translate="eng:mri", parallel=True)
    examples, tested = split_examples(list(zip(english, maori, strict=True)), list(range(7)), 5, 0)
    model, encode = direct(name)
    expected = []
    for index in tested:
        shots = "".join(f"English: {source}\nMāori: {target}\n\n" for source, target in examples)
        ids = torch.tensor([[50256, *encode(f"{shots}English: {english[index]}\nMāori:")]])
        expected.append(model.generate(ids, max_new_tokens=16, do_sample=False)[0, ids.shape[1] :].tolist())
    expected = [ids[: ids.index(198)] for ids in expected]  # 198 is GPT-2's newline
    translations = result.details["translations"][name]
    assert [encode(f" {line}") for line in translations] == expected
    references = [[maori[index] for index in tested]]
    assert result.rows[0]["chrf"] == pytest.approx(sacrebleu.corpus_chrf(translations, references).score)
    assert (result.rows[0]["items"], result.signature["shots"]) == (2, 5)


@given(
    st.lists(st.tuples(st.sampled_from("abcdefgh"), st.sampled_from("stuvwxyz"))), st.integers(0, 30), st.integers(0, 9)
)
def test_no_tested_line_shares_a_side_with_an_example(lines, limit, seed):
    examples, tested = split_examples(lines, list(range(len(lines)))[:limit], 2, seed)
    assert len(examples) == min(2, len(set(lines)))
    assert not {side for line in examples for side in line} & {side for index in tested for side in lines[index]}


def test_a_limit_takes_its_examples_from_the_other_lines():
    lines = [(f"s{index}", f"t{index}") for index in range(20)]
    assert split_examples(lines, list(range(10)), 5, 0)[1] == list(range(10))


def test_flores_takes_its_examples_from_dev(mirror):
    data = read_translation_set("flores", "eng:mri", 5, Reading())
    dev = (mirror / "flores200_dataset/dev/eng_Latn.dev").read_text("utf-8").splitlines()
    assert len(data.tested) == 1012 and all(source in dev for source, _ in data.examples)


@pytest.mark.parametrize(("language", "tokenize"), [("ukr_Cyrl", "13a"), ("zho_Hans", "zh"), ("tha_Thai", "char")])
def test_hypotheses_get_sacrebleus_scores(language, tokenize, sample, tmp_path):
    references = sample(language)
    lines = ["", *sample("eng_Latn")[1:16], *(line[:-9].strip() for line in references[16:])]
    (tmp_path / "system.txt").write_bytes("\r\n".join([*lines, "", ""]).encode("utf-16"))
    (tmp_path / "perfect.txt").write_text("\n".join(references), "utf-8")
    files = [tmp_path / "system.txt", tmp_path / "perfect.txt"]
    result = tokstat.evaluate(corpus="sample", translate=f"eng:{language}", hypotheses=files)
    row, perfect = result.rows
    for name, metric in {"chrf": sacrebleu.CHRF(), "bleu": sacrebleu.BLEU(tokenize=tokenize)}.items():
        assert row[name] == pytest.approx(metric.corpus_score(lines, [references]).score)
        assert row[f"{name}_low"] < row[name] < row[f"{name}_high"]
        assert result.signature[name] == str(metric.get_signature())
        assert perfect[name] == pytest.approx(100) and perfect[f"{name}_p_value"] < 0.01
    assert row["target_script_rate"] == 48 / 64


def test_hypotheses_beside_a_model_are_scored_on_the_same_lines(tiny, tmp_path):
    corpus = {"eng": ["one", "two", "three", "four"], "mri": ["tahi", "rua", "toru", "whā"]}
    (tmp_path / "system.txt").write_text("\n".join(corpus["mri"]), "utf-8")
    options = {"translate": "eng:mri", "parallel": True, "shots": 1, "hypotheses": tmp_path / "system.txt"}
    model, system = tokstat.evaluate(tiny("tied"), corpus, **options).rows
    assert (model["items"], system["items"], system["chrf"]) == (3, 3, 100)


@pytest.fixture
def gapped(sample, tmp_path):
    """gapped(kind) is 30 rows of translations. Row 4 lacks Ukrainian, row 8 English, and row `empty` both."""
    english, ukrainian = sample("eng_Latn")[:30], sample("ukr_Cyrl")[:30]

    def write(kind, empty=12):
        ukrainian[3] = english[7] = english[empty - 1] = ukrainian[empty - 1] = ""
        rows = list(zip(english, ukrainian, strict=True))
        path = tmp_path / f"text.{kind}"
        if kind == "files":
            (tmp_path / "y.eng").write_text("\n".join(english) + "\n", "utf-8")
            (tmp_path / "y.ukr").write_text("\n".join(ukrainian) + "\n", "utf-8")
            return [tmp_path / "y.eng", tmp_path / "y.ukr"]
        if kind == "lists":
            return {"eng": english, "ukr": ukrainian}
        if kind == "csv":
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(
                    [("eng", "ukr"), *((side.replace(", ", ",\n"), other) for side, other in rows)]
                )
        elif kind == "xlsx":
            book = openpyxl.Workbook()
            for row in [("eng", "ukr"), *rows]:
                book.active.append([cell or None for cell in row])
            book.save(path)
        else:
            path.write_text("".join(json.dumps({"eng": one, "ukr": other}) + "\n" for one, other in rows))
        return path

    return write


def score(corpus, lines, folder, **options):
    (folder / "system.txt").write_text("".join(f"{line}\n" for line in lines), "utf-8")
    options |= {"translate": "eng:ukr", "hypotheses": folder / "system.txt", "parallel": isinstance(corpus, dict)}
    return tokstat.evaluate(corpus=corpus, **options).rows[0]


@pytest.mark.parametrize("kind", ["files", "lists", "csv", "xlsx", "jsonl"])
@pytest.mark.parametrize(
    ("count", "options", "items"),
    [
        (30, {}, 27),
        (20, {"limit": 20}, 18),
        (30, {"limit": 20}, 18),
        (4, {"limit": 4}, 3),
        (30, {"limit": 99}, 27),
        (30, {"sample": 9}, 9),
        (20, {"limit": 20, "sample": 9}, 9),
    ],
)
def test_hypotheses_follow_the_rows_of_the_corpus_past_blanks(kind, count, options, items, gapped, sample, tmp_path):
    row = score(gapped(kind, empty=25), sample("ukr_Cyrl")[:count], tmp_path, **options)
    assert (row["chrf"], row["items"]) == (pytest.approx(100), items)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_tables_empty_row_has_a_line_or_none_where_the_length_tells_which(kind, gapped, sample, tmp_path):
    lines, corpus = sample("ukr_Cyrl")[:30], gapped(kind)
    for written in (lines, lines[:11] + lines[12:]):
        assert score(corpus, written, tmp_path, limit=20)["chrf"] == pytest.approx(100)
    with pytest.raises(TokstatError, match=r"has an empty line.* after 11 rows, and it is unclear"):
        score(corpus, lines[:20], tmp_path, limit=20)


def test_lines_that_are_no_translations_are_not_scored(sample, tmp_path):
    corpus = {"eng": sample("eng_Latn")[:-1], "ukr": sample("ukr_Cyrl")[1:]}
    with pytest.raises(TokstatError, match="--translate needs translations"):
        score(corpus, corpus["ukr"], tmp_path)


def test_an_empty_hypothesis_is_a_failed_translation_and_moves_no_other(gapped, sample, tmp_path):
    references = sample("ukr_Cyrl")[:30]
    lines = ["" if index in (0, 3, 7, 11, 15, 27, 28, 29) else line for index, line in enumerate(references)]
    scored = [index for index in range(30) if index not in (3, 7, 11)]
    expected = sacrebleu.corpus_chrf([lines[index] for index in scored], [[references[index] for index in scored]])
    assert score(gapped("files"), lines, tmp_path)["chrf"] == pytest.approx(expected.score)


@pytest.mark.parametrize(
    ("end", "options", "message"),
    [
        ([], {}, "has 27 lines, and .* has 30. .* also for those with a blank side"),
        ([], {"limit": 20}, "has 27 lines"),
        (["", "", ""], {}, r"unclear whether it leaves out the others.*line 4"),
    ],
)
def test_hypotheses_that_may_leave_the_blank_rows_out_are_refused(end, options, message, gapped, sample, tmp_path):
    lines = [line for index, line in enumerate(sample("ukr_Cyrl")[:30]) if index not in (3, 7, 11)]
    with pytest.raises(TokstatError, match=message):
        score(gapped("files"), lines + end, tmp_path, **options)


def test_an_output_is_in_the_script_of_most_of_its_letters():
    texts = ["Це новий iPad.", "This is Київ.", "2024", ""]
    assert [in_script(text, frozenset({"Cyrillic"})) for text in texts] == [True, False, False, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"translate": "eng-mri"}, "takes SOURCE:TARGET"),
        ({"translate": "eng:en"}, "one language on each side"),
        ({"corpus": {"eng": ["a"], "mri": ["b"]}}, "needs parallel text"),
        ({"corpus": {"eng": ["a"], "mri": ["b"]}, "parallel": True}, "too few for 5 examples"),
        ({}, "reads 256 tokens at most.* fewer --shots"),
        ({"hypotheses": __file__}, r"has \d+ lines, and .* has 64"),
        ({"hypotheses": __file__, "translate": None}, "--hypotheses needs --translate"),
    ],
)
def test_a_translation_that_cannot_be_scored_is_refused(options, message, tiny):
    with pytest.raises(TokstatError, match=message):
        tokstat.evaluate(tiny("tied"), **{"corpus": "sample", "translate": "eng:mri"} | options)


@pytest.fixture(scope="module")
def nllb(sample, tmp_path_factory):
    """A tiny model with NLLB's architecture, tokenizer class and language tokens."""
    learner, folder = tokenizers.Tokenizer(tokenizers.models.BPE()), tmp_path_factory.mktemp("nllb")
    learner.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=600, special_tokens=["<s>", "<pad>", "</s>", "<unk>"])
    learner.train_from_iterator(sample("eng_Latn") + sample("ukr_Cyrl"), trainer)
    stored, languages = json.loads(learner.to_str())["model"], ["eng_Latn", "ukr_Cyrl"]
    tokenizer = transformers.NllbTokenizer(
        vocab=stored["vocab"], merges=list(map(tuple, stored["merges"])), extra_special_tokens=languages
    )
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    config = transformers.M2M100Config(vocab_size=len(tokenizer), init_std=1.0, **sizes)
    transformers.M2M100ForConditionalGeneration(config).save_pretrained(folder)
    return folder


def test_nllb_translates_as_its_own_recipe_does_and_gets_chrf_plus_plus(nllb, sample):
    result = tokstat.evaluate(nllb, "sample", translate="ukr:eng", limit=3)
    tokenizer = transformers.AutoTokenizer.from_pretrained(nllb, src_lang="ukr_Cyrl")
    model, found = transformers.AutoModelForSeq2SeqLM.from_pretrained(nllb), result.details["translations"][str(nllb)]
    for line, translation in zip(sample("ukr_Cyrl")[:3], found, strict=True):
        target = tokenizer.convert_tokens_to_ids("eng_Latn")
        ids = model.generate(**tokenizer(line, return_tensors="pt"), forced_bos_token_id=target, max_new_tokens=16)
        assert translation.startswith(tokenizer.decode(ids[0], skip_special_tokens=True).strip())
    expected = sacrebleu.corpus_chrf(found, [sample("eng_Latn")[:3]], word_order=2).score
    assert len(set(found)) == 3 and result.rows[0]["chrf_plus_plus"] == pytest.approx(expected) and expected > 0
    assert "nw:2" in result.signature["chrf_plus_plus"]


def test_a_language_that_nllb_lacks_is_refused(nllb):
    with pytest.raises(TokstatError, match="has no token mri_Latn"):
        tokstat.evaluate(nllb, "sample", translate="eng:mri", limit=3)
    with pytest.raises(TokstatError, match="is an encoder-decoder, and bits per byte needs a causal one"):
        tokstat.evaluate(nllb, "sample", "eng")
