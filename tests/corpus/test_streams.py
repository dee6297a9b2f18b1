"""Files on a web server: streamed, or read by ranges."""

import gzip
import random
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import polars
import pytest

from tokstat.corpus import streams
from tokstat.corpus.file import File

TEXT = b"one\ntwo\n" * 500
EXPECTED = {"und": ["one", "two"] * 500}


class Handler(BaseHTTPRequestHandler):
    """Serves the working folder, with ranges. The URL's query asks for a quirk."""

    def do_GET(self):
        url = urlsplit(self.path)
        self.server.paths.append(self.path)
        if url.query == "quirk=silent":
            self.server.finished.wait(10)
            return
        if not (path := Path(url.path[1:])).exists():
            self.send_error(403)
            return
        if url.query == "quirk=busy" or (url.query == "quirk=busy-later" and "Range" in self.headers):
            self.send_error(503)
            return
        body = path.read_bytes()
        asked = url.query != "quirk=whole" and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.send_response(206 if asked else 200)
        if asked:
            body = body[int(asked[1]) : int(asked[2]) + 1]
        if url.query == "quirk=gzip":
            body = gzip.compress(body)
            self.send_header("Content-Encoding", "gzip")
        if url.query != "quirk=no-length":
            self.send_header("Content-Length", str(len(body)))
        if asked:  # before the headers go out: a client that reads only those may send its next request at once
            self.server.ranges.append(len(body))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if url.query == "quirk=cut" else body)


@pytest.fixture
def web(monkeypatch):
    monkeypatch.delenv("TOKSTAT_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.paths, server.ranges, server.finished = [], [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


@pytest.mark.parametrize("query", ["", "?quirk=gzip", "?quirk=no-length"])
def test_text_is_streamed_without_ranges(write, read, web, query):
    assert read(f"{web.url}/{write('a.txt', TEXT)}{query}") == EXPECTED
    assert not web.ranges


@pytest.mark.parametrize("query", ["", "?quirk=whole", "?quirk=no-length"])
def test_parquet_is_read_whether_or_not_the_server_supports_ranges(read, web, monkeypatch, query):
    monkeypatch.setattr(streams, "_RANGE_BYTES", 4096)
    generator = random.Random(0)
    texts = [f"Text {generator.randbytes(50).hex()}" for _ in range(3000)]
    polars.DataFrame({"text": texts}).write_parquet("a.parquet", row_group_size=1000)
    assert read(f"{web.url}/a.parquet{query}") == {"und": texts}


def test_a_seek_fetches_only_the_range_that_is_read(write, web, monkeypatch):
    monkeypatch.setattr(streams, "_RANGE_BYTES", 100)
    content = random.Random(0).randbytes(50_000)
    with File("a", f"{web.url}/{write('a', content)}", len(content), format="parquet").open() as stream:
        stream.seek(-8, 2)
        assert (stream.read(8), stream.read(8)) == (content[-8:], b"")
        stream.seek(20_000)
        assert stream.read(10) == content[20_000:20_010]
        assert stream.read() == content[20_010:]
    assert web.ranges == [1, 8, 100, 29_900]


def test_a_reply_that_is_cut_off_is_an_error(write, refusal, web):
    assert "a.txt: cannot be read" in refusal(f"{web.url}/{write('a.txt', TEXT)}?quirk=cut")


def test_a_server_that_does_not_answer_is_given_up_on(refusal, web, monkeypatch):
    monkeypatch.setattr(streams, "TIMEOUT_SECONDS", 0.05)
    start = time.monotonic()
    assert "cannot be reached" in refusal(f"{web.url}/a.txt?quirk=silent")
    assert time.monotonic() - start < 5  # the server hangs up after 10 seconds


def test_an_error_does_not_quote_a_password_or_a_signed_query(refusal, web):
    message = refusal(web.url.replace("//", "//user:secret@") + "/b.txt?token=secret")
    assert "b.txt: not found" in message and "secret" not in message


def test_the_users_proxy_is_used(write, read, web, monkeypatch):
    monkeypatch.setenv("http_proxy", web.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    url = f"{web.url}/{write('a.txt', TEXT)}"
    assert read(url) == EXPECTED
    assert set(web.paths) == {url}  # only a proxy is sent the whole URL


@pytest.mark.parametrize("quirk", ["busy", "busy-later"])
def test_a_busy_server_is_not_called_a_wrong_address(refusal, web, quirk):
    polars.DataFrame({"text": ["one", "two"]}).write_parquet("a.parquet")
    assert "the server answered 503. Try again" in refusal(f"{web.url}/a.parquet?quirk={quirk}")
