import random

import pytest

from tokstat.extend.numbering import Numbering


@pytest.mark.parametrize("separator", [None, " "])
@pytest.mark.parametrize(("batches", "kinds"), [(0, 1), (1, 1), (40, 3), (40, 30_000)])
def test_texts_get_the_numbers_that_a_dictionary_gives_them(separator, batches, kinds):
    numbers, words = random.Random(0), ["", *map(str, range(1, kinds))]
    added = [numbers.choices(words, k=numbers.randrange(1, 3000)) for _ in range(batches)]
    numbering, index = Numbering(separator), {}
    for batch in added:
        numbering.add(batch)
    expected = [index.setdefault(text, len(index)) for batch in added for text in batch]
    distinct, found = numbering.finish()
    assert (distinct, found.tolist()) == (list(index), expected)
