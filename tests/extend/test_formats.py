"""The traps of each file format, on the real files and through their own loaders."""

import json
from dataclasses import replace
from itertools import count, pairwise

import numpy as np
import pytest
import tiktoken
from sentencepiece import SentencePieceProcessor
from tiktoken.load import load_tiktoken_bpe
from tokenizers import Tokenizer
from transformers import AutoTokenizer

import tokstat
from tokstat.errors import TokstatError
from tokstat.extend.conventions import read_conventions
from tokstat.extend.conversion import convert
from tokstat.extend.fit import check_fit
from tokstat.extend.plan import Plan, describe_base, fingerprint
from tokstat.extend.verify import verify_agreement, verify_file
from tokstat.store import sample_lines
from tokstat.tokenizer.base import NewToken
from tokstat.tokenizer.ranks import RankTokenizer


def apply_plan(plan, base, folder):
    """Write the extended tokenizer alone, in the base's format."""
    conventions = read_conventions(base)
    check_fit(plan, base, conventions)
    plan.apply(base, conventions.names).save(folder / base.filename)
    return folder / base.filename


def one_merge(base, first_id):
    """A plan made by hand, for vocabularies that are slow to learn on."""
    left, right = base.ids(["щї"]).tolist()[0]
    return Plan(
        describe_base(base), (NewToken(first_id, "щї".encode(), (left, right), 2, (left, right)),), None, ("Cyrillic",)
    )


def test_new_merges_rank_after_the_bases_and_nothing_is_an_added_token(extend, sample):
    extension = extend("byte-level", "amh_Ethi")
    old, new = extension.base.document, json.loads((extension.folder / "tokenizer.json").read_text("utf-8"))
    assert new["model"]["merges"][:-200] == old["model"]["merges"]
    assert new["added_tokens"] == old["added_tokens"]
    loaded = Tokenizer.from_file(str(extension.folder / "tokenizer.json"))
    text = f"«{sample('amh_Ethi')[0]}»"
    assert loaded.decode(loaded.encode(text).ids) == text


def test_special_tokens_outside_the_model_keep_their_ids_and_the_chat_template_works(extend):
    extension = extend("qwen")
    loaded = AutoTokenizer.from_pretrained(extension.folder)
    names = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<tool_response>"]
    assert loaded.convert_tokens_to_ids(names) == [3000, 3001, 3002, 3003]
    assert (extension.plan.tokens[0].id, len(loaded), loaded.eos_token_id) == (3004, 3204, 3002)
    chat = loaded.apply_chat_template([{"role": "user", "content": "Привіт"}], return_dict=False)
    assert (chat[0], chat[-1]) == (3001, 3002)


def test_auto_tokenizer_keeps_ignore_merges_and_the_pre_tokenizer(extend):
    extension = extend("qwen")
    loaded = json.loads(AutoTokenizer.from_pretrained(extension.folder).backend_tokenizer.to_str())
    assert loaded["model"]["ignore_merges"]
    assert loaded["pre_tokenizer"] == extension.base.document["pre_tokenizer"]


def test_sentencepiece_scores_fall_strictly_below_mistrals_lowest(extend):
    processor = SentencePieceProcessor(model_file=str(extend("mistral").folder / "tokenizer.model"))
    scores = [np.float32(processor.get_score(id)) for id in range(32000, 32200)]
    assert all(high > low for high, low in pairwise([np.float32(-1e9), *scores]))


def test_auto_tokenizer_gives_sentencepieces_ids_and_one_bos(extend, sample):
    folder = extend("mistral").folder
    processor, loaded = (
        SentencePieceProcessor(model_file=str(folder / "tokenizer.model")),
        AutoTokenizer.from_pretrained(folder),
    )
    lines = sample("ukr_Cyrl") + sample("eng_Latn")
    assert loaded(lines)["input_ids"] == processor.encode(lines, add_bos=True)
    assert (len(loaded), loaded.eos_token_id, loaded.unk_token_id) == (32200, 2, 0)
    assert sorted(path.name for path in folder.iterdir()) == [
        ".tokstat.json",
        "plan.json",
        "tokenizer.json",
        "tokenizer.model",
        "tokenizer_config.json",
        "tokens.tsv",
    ]


def test_characters_in_bytes_are_added_before_their_merges(extend):
    extension = extend("mistral", "amh_Ethi")
    first = extension.plan.tokens[0]
    assert (len(first.text), first.parents, len(first.pieces)) == (1, None, 3)
    assert any(token.parents and min(token.parents) >= 32000 for token in extension.plan.tokens)


def test_gemma_3_skips_its_image_token(load, tmp_path):
    base = load("gemma3")
    with pytest.raises(TokstatError, match=r"collide.*262,145"):
        apply_plan(one_merge(base, 262144), base, tmp_path)
    processor = SentencePieceProcessor(model_file=str(apply_plan(one_merge(base, 262145), base, tmp_path)))
    assert processor.is_unused(262144)
    assert processor.encode("щї") == [262145]


def test_llama_3s_rank_file_leaves_its_special_ids_free(load, tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    base = load("llama3")
    with pytest.raises(TokstatError, match=r"collide.*128,256"):
        apply_plan(one_merge(base, 128000), base, tmp_path)
    ranks = load_tiktoken_bpe(str(apply_plan(one_merge(base, 128256), base, tmp_path)))
    settings = json.loads((tmp_path / "tiktoken.json").read_text())
    encoding = tiktoken.Encoding(
        "", pat_str=settings["pat_str"], mergeable_ranks=ranks, special_tokens=settings["special_tokens"]
    )
    assert encoding.encode("<|begin_of_text|>щї", allowed_special="all") == [128000, 128256]


def test_the_summary_says_that_metas_loader_cannot_use_a_rank_file(extend):
    assert "Meta's own loader" in extend("ranks", "tha_Thai").result.render()


def test_xlm_rs_mask_keeps_its_id_and_its_sentencepiece_numbering_is_refused(extend, load, tmp_path):
    assert read_conventions(load("xlm-r")).first_free_id == 250002
    extension = extend("unigram")
    document = extension.base.document
    shifted = document | {"model": document["model"] | {"vocab": document["model"]["vocab"][1:]}, "added_tokens": []}
    with pytest.raises(TokstatError, match="does not fit"):
        apply_plan(extension.plan, type(extension.base)(extension.base.source, shifted), tmp_path)


def test_a_tekken_file_is_cut_to_its_active_ranks_and_mistrals_loader_uses_the_new_ones(load, tmp_path):
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    base = load("tekken")
    loaded = Tekkenizer.from_file(apply_plan(one_merge(base, 131072), base, tmp_path))
    assert loaded.n_words == 131073
    assert loaded.encode("щї", bos=True, eos=False) == [1, 131072]


def test_a_plan_fits_the_same_vocabulary_in_transformers_own_conversion(extend, tmp_path):
    extension = extend("mistral")
    (tmp_path / "tokenizer.model").write_bytes(extension.base.content)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    converted = tokstat.load_tokenizer(AutoTokenizer.from_pretrained(tmp_path))
    assert fingerprint(converted) == extension.plan.base.fingerprint
    # The two bases disagree on a leading space, so each file is held to its own base.
    texts = [" leading space", *sample_lines("ukr_Cyrl")]
    hub = verify_file(extension.plan, converted, apply_plan(extension.plan, converted, tmp_path), texts)
    own = verify_file(extension.plan, extension.base, extension.folder / "tokenizer.model", texts)
    assert own.before[0] != hub.before[0]
    assert verify_agreement(own, hub) == len(texts) - 1


def test_a_new_token_may_complete_a_base_token_that_no_merge_reached(small):
    ranks = small("ranks")
    pieces = ranks.ids(["xqzj"]).tolist()[0]
    assert len(pieces) == 4
    base = RankTokenizer(ranks.source, ranks.ranks | {b"qzj": 6000}, ranks.pattern, {})
    plan = Plan(describe_base(base), (NewToken(6001, b"qz", tuple(pieces[1:3]), 2, tuple(pieces[1:3])),))
    for tokenizer in (base, convert(base, read_conventions(base))):
        assert plan.apply(tokenizer).ids(["xqzj"]).tolist() == [[pieces[0], 6000]]


def test_cl100ks_possessive_pattern_means_the_same_in_tokenizer_json(small):
    from tokstat.tokenizer.catalog import by_alias

    ranks = small("ranks")
    base = RankTokenizer(ranks.source, ranks.ranks, by_alias("gpt4").pattern, {})
    texts = ["1200000 20001000", "end  \n  next  ", "a \n\n b\n", *sample_lines("eng_Latn")]
    assert convert(base, read_conventions(base)).ids(texts).tolist() == base.ids(texts).tolist()


def test_a_unigram_sentencepiece_model_is_extended_in_both_formats(sample, tmp_path):
    from sentencepiece import SentencePieceTrainer

    lines = sample("eng_Latn") + sample("rus_Cyrl")
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_prefix=tmp_path / "base", vocab_size=400, minloglevel=2
    )
    result = tokstat.extend_tokenizer(tmp_path / "base.model", sample("ukr_Cyrl"), output=tmp_path / "out", tokens=100)
    processor = SentencePieceProcessor(model_file=str(tmp_path / "out" / "tokenizer.model"))
    assert processor.unk_id() not in processor.encode("її")
    assert result.rows[-1]["tokens"] < result.rows[0]["tokens"]


@pytest.mark.parametrize("name", ["mistral", "smollm2"])
def test_replace_reuses_only_leaves_of_other_scripts(extend, name):
    import regex

    extension = extend(name, replace=True, keep="Latin,Greek")
    old, new = extension.base.vocabulary.pieces, extension.tokenizer.vocabulary.pieces
    changed = {id for id, pair in enumerate(zip(old, new, strict=True)) if pair[0] != pair[1]}
    assert changed == {token.id for token in extension.plan.tokens}
    for id in changed:
        assert regex.search(
            r"[^\p{Latin}\p{Greek}\p{Cyrillic}\p{Common}\p{Inherited}]", old[id].decode(errors="ignore")
        )
    assert {entry["cause"] for entry in extension.result.details["drift"]} == {"replaced tokens"}
    assert extension.result.details["english"]["changed"] == 0


def test_a_plan_is_never_renumbered_to_fit(extend, small, tmp_path):
    with pytest.raises(TokstatError, match="does not fit"):
        apply_plan(extend("mistral").plan, small("byte-level"), tmp_path)
    plan = extend("qwen").plan
    with pytest.raises(TokstatError, match=r"collide.*--first-id 3004"):
        apply_plan(plan.renumbered(count(3003)), small("qwen"), tmp_path)
    with pytest.raises(TokstatError, match=r"the plan has phrases, and .* cuts text at spaces"):
        apply_plan(replace(plan, phrases=True), small("qwen"), tmp_path)
    assert not any(tmp_path.iterdir())
