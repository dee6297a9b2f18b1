from tokstat.measure.metrics import is_lossy
from tokstat.measure.ranking import cheapest


def test_the_cheapest_have_the_fewest_tokens_among_those_that_are_not_lossy():
    costs = [
        ("ukr", "a", 30, False),
        ("ukr", "b", 20, False),
        ("ukr", "c", 10, True),
        ("swe", "a", 15, False),
        ("swe", "b", 16, False),
        ("swe", "c", 15, False),
        ("amh", "a", 5, True),
    ]
    rows = [dict(zip(("language", "tokenizer", "tokens", "lossy"), cost, strict=True)) for cost in costs]
    assert cheapest(rows) == {"ukr": ["b"], "swe": ["a", "c"], "amh": []}


def test_losing_exactly_one_percent_is_not_lossy():
    assert not any(is_lossy(lost, 100 * lost) for lost in range(1000))
    assert is_lossy(1, 99)
