import pytest

from tokstat.corpus import Reading, open_corpus


def sentence(comments, *tokens):
    return comments + "".join(
        "\t".join([*token.split(" ")[:2], *"_" * 7, token.split(" ")[-1]]) + "\n" for token in tokens
    )


FIRST = sentence("# newdoc\n# text = Va al  mar.\n", "1 Va", "2-3 al", "2 a", "3 el", "3.1 x", "4 mar", "5 .")
SECOND = sentence("", "1 Si\u0301 SpaceAfter=No", "2 ,", "3 va")


def words(batch):
    return [[text[a:b] for a, b in spans] for text, spans in zip(batch.texts, batch.gold_words, strict=True)]


def test_surface_tokens_are_spans_of_the_sentence(write):
    write("es_x-ud-test.conllu", "\n".join([FIRST, SECOND, FIRST]))
    (batch,) = open_corpus("es_x-ud-test.conllu", reading=Reading(normalize="nfc")).batches()
    assert (batch.language, batch.texts[:2], batch.documents) == ("spa_Latn", ["Va al  mar.", "Sí, va"], [0, 0, 1])
    assert words(batch)[:2] == [["Va", "al", "mar", "."], ["Sí", ",", "va"]]


def test_documents_are_numbered_on_through_files(write):
    corpus = open_corpus([write("a.conllu", FIRST), write("b.conllu", FIRST)])
    assert [batch.documents for part in corpus.parts(1) for batch in part.batches()] == [[0], [1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FIRST.replace("Va al", "Va del"), "line 4: 'al' does not come next"),
        (FIRST.replace("\t", " "), "line 3: not CoNLL-U"),
        (FIRST + SECOND, "line 10: a new sentence"),
        (FIRST[: FIRST.index("4\t")], "cut off"),
    ],
)
def test_faults_are_named_by_line(write, refusal, content, message):
    assert message in refusal(write("a.conllu", content))


def test_real_treebanks_give_their_forms(data):
    paths = sorted((data / "gold").glob("*.conllu"))
    assert open_corpus(data / "gold").languages == ["jpn_Jpan", "tha_Thai", "ukr_Cyrl", "zho_Hans"]
    for path in paths:
        rows = [line.split("\t") for line in path.read_text("utf-8").split("\n")]
        found = [word for batch in open_corpus(path).batches() for forms in words(batch) for word in forms]
        assert "".join(found) == "".join(row[1] for row in rows if row[0].isdigit())
