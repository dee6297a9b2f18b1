from collections import Counter
from itertools import accumulate

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tokstat.corpus import Batch, Reading, open_corpus
from tokstat.corpus.sampling import PASSAGE_CHARACTERS, Reservoir, cut_into_passages, row_keys, sample_rows


@given(st.lists(st.lists(st.integers(0, 40), max_size=20), max_size=5), st.integers(0, 60))
def test_a_reservoir_keeps_what_sorting_everything_would_keep(batches, budget):
    def size(item):
        return 1 + item * 7 % 5

    reservoir = Reservoir(budget, size)
    for batch in batches:
        reservoir.add(np.array(batch, np.uint64), batch.__getitem__)
    offered = Counter(item for batch in batches for item in batch)
    ordered = sorted(offered)
    fitting = sum(total <= budget for total in accumulate(map(size, ordered)))
    assert reservoir.items() == ordered[:fitting]
    assert list(reservoir.counts().items()) == [(item, offered[item]) for item in ordered[:fitting]]
    assert reservoir.overflow == (ordered[fitting] if fitting < len(ordered) else None)
    assert reservoir.room == budget - sum(map(size, ordered[:fitting]))


def test_a_reservoir_makes_only_the_items_that_it_might_keep():
    made = []
    Reservoir(10).add(row_keys(0, 10_000, 0), made.append)
    assert len(made) == 11


def test_sample_rows_are_the_rows_that_a_sampled_corpus_keeps():
    corpus = open_corpus({"und": [f"row {number}" for number in range(300)]}, None, Reading(sample=20, seed=4))
    kept = [text for batch in corpus.batches() for text in batch.texts]
    assert kept == [f"row {number}" for number in sample_rows(300, 20, 4)]
    assert sample_rows(3, 20, 4) == [0, 1, 2]


@given(st.text("ab ก\n", min_size=1, max_size=9).filter(str.strip), st.integers(1, 6000))
def test_cutting_a_long_segment_drops_nothing_but_spaces(unit, repeats):
    passages = cut_into_passages(Batch("und", [unit * repeats])).texts
    assert "".join(passages).replace(" ", "") == (unit * repeats).replace(" ", "")
    assert max(map(len, passages)) <= PASSAGE_CHARACTERS
