import pickle
from collections import Counter
from functools import reduce
from operator import add

from hypothesis import given
from hypothesis import strategies as st

from tokstat.corpus import Batch
from tokstat.corpus.sampling import PASSAGE_CHARACTERS
from tokstat.extend.sample import draw_sample, hold_out

segments = st.lists(st.text("абв г", min_size=1, max_size=40), max_size=30)


@given(parts=st.lists(segments, min_size=1, max_size=5), budget=st.integers(100, 4000), seed=st.integers(0, 9))
def test_the_sample_is_bounded_and_the_same_however_the_corpus_is_cut(parts, budget, seed):
    whole = draw_sample([Batch("und", [text for part in parts for text in part])], budget, seed)
    drawn = [pickle.loads(pickle.dumps(draw_sample([Batch("und", part)], budget, seed))) for part in parts]
    for summed in (
        reduce(add, drawn),
        reduce(add, drawn[::-1]),
        draw_sample((Batch("und", p) for p in parts), budget, seed),
    ):
        assert summed == whole
        assert list(summed.passages) == list(whole.passages)
    assert sum(map(len, whole.passages)) <= budget
    counts = Counter(text.encode() for part in parts for text in part)
    assert all(counts[passage] == repeats for passage, repeats in whole.passages.items())


def test_a_book_on_one_line_is_cut_between_words_and_partly_held_out(sample):
    book = " ".join(sample("ukr_Cyrl") + sample("rus_Cyrl"))
    training, held_out = hold_out(draw_sample([Batch("und", [book])], 10**6, 0))
    passages = [*map(bytes.decode, training), *held_out]
    assert held_out and training and max(map(len, passages)) <= PASSAGE_CHARACTERS
    assert Counter(" ".join(passages).split()) == Counter(book.split())


def test_held_out_text_is_never_learned_from(sample):
    drawn = draw_sample([Batch("und", sample("ukr_Cyrl") * 3)], 10**6, 0)
    training, held_out = hold_out(drawn)
    assert held_out and not {text.encode() for text in held_out} & training.keys()
    assert len(hold_out(drawn, sample("ukr_Cyrl")[:10])[0]) == len(sample("ukr_Cyrl")) - 10
