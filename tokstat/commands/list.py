"""`tokstat list`: the tokenizers and corpora that have a name."""

from tokstat import store
from tokstat.corpus.named import named_corpus
from tokstat.errors import TokstatError
from tokstat.languages import language_name
from tokstat.measure.metrics import Row
from tokstat.measure.signature import sign
from tokstat.render.views import Column, View, label
from tokstat.result import Result
from tokstat.tokenizer import catalog

_CORPORA = ("flores", "flores:dev", "ntrex", "sample")


def list_names() -> Result:
    """List the tokenizers' aliases and the corpora's names. Nothing is downloaded."""
    tokenizers: list[Row] = [
        {
            "kind": "tokenizer",
            "name": entry.alias,
            "also": entry.also,
            "description": entry.models,
            "source": entry.hub or entry.wheel or "OpenAI",
            "address": entry.address,
            "sha256": entry.sha256,
            "found_in": store.found_in(entry.sha256, entry.file, entry.hub, entry.revision),
        }
        for entry in catalog.entries()
    ]
    corpora: list[Row] = [
        {
            "kind": "corpus",
            "name": name,
            "description": one.title,
            "source": one.credit,
            "languages": len(one.languages),
        }
        for name in _CORPORA
        if (one := named_corpus(name))
    ]
    alias = label("tokenizer", lambda row: ", ".join([row["name"], *row["also"][:1]]))
    views = [
        View(
            "Tokenizers",
            [alias, label("models", "description"), label("from", "source"), label("here", "found_in")],
            tokenizers,
            [f"Without --tokenizers: {', '.join(catalog.DEFAULT_TOKENIZERS)}. A Hub id, folder or file works too."],
        ),
        View(
            "Parallel corpora",
            [label("corpus", "name"), Column("languages", "languages"), label("credit", "source")],
            corpora,
            ["`tokstat list flores` shows a corpus's languages."],
        ),
    ]
    return Result(tokenizers + corpora, sign(), views, [f"The cache is {store.home()}."])


def list_languages(corpus: str) -> Result:
    """List the languages of a named corpus."""
    if not (named := named_corpus(corpus)):
        raise TokstatError(f"{corpus!r} is not a named corpus. Choose from {', '.join(_CORPORA)}.")
    rows = [{"language": code, "name": language_name(code)} for code in named.languages]
    view = View(f"Languages of {named.title}", [label("code", "language"), label("language", "name")], rows)
    return Result(rows, sign(corpus=named.title), [view])
