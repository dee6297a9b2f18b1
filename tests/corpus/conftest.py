import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tokstat.corpus import Reading, open_corpus
from tokstat.errors import TokstatError


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test works in an empty folder, with an empty cache, and can download nothing."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("TOKSTAT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TOKSTAT_OFFLINE", "1")
    monkeypatch.delenv("TOKSTAT_MIRROR", raising=False)


@pytest.fixture
def write():
    """write(name, content) saves bytes, text, or a list of records as JSONL, and returns the name."""

    def save(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return save


@pytest.fixture
def read():
    """read(corpus, "ukr", limit=1) is each language's segments."""

    def segments(corpus, lang=None, baseline=None, **reading):
        found = {}
        for batch in open_corpus(corpus, lang and [lang], Reading(**reading), baseline).batches():
            assert batch.texts
            found.setdefault(batch.language, []).extend(batch.texts)
        return found

    return segments


@pytest.fixture
def refusal(read):
    """The message with which `read` fails."""

    def message(*arguments, **reading):
        with pytest.raises(TokstatError) as caught:
            read(*arguments, **reading)
        return str(caught.value)

    return message


@pytest.fixture
def both(sample):
    """Twelve rows of the sample in English and Ukrainian."""
    return {code: sample(code)[:12] for code in ("eng_Latn", "ukr_Cyrl")}


@pytest.fixture
def server(monkeypatch):
    """The address of a web server on loopback that serves the working folder."""
    monkeypatch.delenv("TOKSTAT_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=Path.cwd())) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()
