import pickle
from collections import Counter
from functools import reduce
from operator import add

from hypothesis import given
from hypothesis import strategies as st

from tokstat.corpus import Batch
from tokstat.corpus.sampling import PASSAGE_CHARACTERS
from tokstat.extend.sample import RUN_CHARACTERS, Sample, draw_sample, hold_out

part = st.tuples(
    st.sampled_from(["ukr_Cyrl", "rus_Cyrl"]),
    st.lists(st.text("абв г", min_size=1, max_size=40), max_size=30),
    st.sampled_from(["a.txt", "b.txt"]),
)


@given(parts=st.lists(part, min_size=1, max_size=5), budget=st.integers(100, 4000), seed=st.integers(0, 9))
def test_the_sample_is_bounded_and_the_same_however_the_corpus_is_cut(parts, budget, seed):
    empty, batches = Sample(budget, seed, {"rus_Cyrl": 0.3}), [Batch(*part) for part in parts if part[1]]
    whole = draw_sample((Batch(one.language, [text], one.source) for one in batches for text in one.texts), empty)
    drawn = [pickle.loads(pickle.dumps(draw_sample([batch], empty))) for batch in batches]
    for summed in (reduce(add, drawn, empty), draw_sample(batches, empty)):
        assert summed == whole
        assert list(summed.passages) == list(whole.passages)
    assert sum(len(passage.text) for passage in whole.passages) <= budget
    counts = Counter((batch.language, text.encode()) for batch in batches for text in batch.texts)
    assert all(counts[passage.language, passage.text] == repeats for passage, repeats in whole.passages.items())


def test_a_lower_scale_keeps_more_of_a_language():
    batches = [Batch(language, [f"{language} {n:05}" for n in range(20_000)]) for language in ("ukr_Cyrl", "rus_Cyrl")]
    kept = Counter(one.language for one in draw_sample(batches, Sample(500_000, 0, {"rus_Cyrl": 0.25})).passages)
    assert 3.6 < kept["rus_Cyrl"] / kept["ukr_Cyrl"] < 4.4


def test_a_run_ends_with_its_file_and_never_inside_a_record():
    long = "а " * (RUN_CHARACTERS // 2)
    batches = [
        Batch("und", ["перший", long, "той самий запис", "другий"], "a.jsonl", records=[0, 0, 0, 1]),
        Batch("und", ["третій"], "b.jsonl"),
    ]
    documents = {one.text.decode(): one.document for one in draw_sample(batches, Sample(10**6, 0)).passages}
    assert documents["перший"] == documents["той самий запис"]
    assert len({documents[text] for text in ("перший", "другий", "третій")}) == 3


def test_a_book_on_one_line_is_cut_between_words_and_partly_held_out(sample):
    book = " ".join(sample("ukr_Cyrl") + sample("rus_Cyrl"))
    training, held_out = hold_out(draw_sample([Batch("und", [book])], Sample(10**6, 0)))
    passages = [*(passage.text.decode() for passage in training), *held_out["und"]]
    assert held_out["und"] and training and max(map(len, passages)) <= PASSAGE_CHARACTERS
    assert Counter(" ".join(passages).split()) == Counter(book.split())


def test_held_out_text_is_never_learned_from(sample):
    lines = sample("ukr_Cyrl")
    drawn = draw_sample([Batch("ukr_Cyrl", lines * 3), Batch("rus_Cyrl", lines)], Sample(10**6, 0, {}))
    training, held_out = hold_out(drawn)
    assert held_out.keys() == {"ukr_Cyrl", "rus_Cyrl"}
    assert not {text.encode() for texts in held_out.values() for text in texts} & {one.text for one in training}
    assert len(hold_out(drawn, [*lines[:8], "\n".join(lines[8:10])])[0]) == 2 * (len(lines) - 10)
