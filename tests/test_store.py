"""Downloads, against a server on loopback."""

import hashlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tokstat import TokstatError, store
from tokstat.commands.fetch import fetch

CONTENT = bytes(range(256)) * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        refusals = {"gated": (403, "GatedRepo"), "misspelt": (404, "RepoNotFound"), "missing": (404, "")}
        if refusal := next((refusals[word] for word in refusals if word in self.path), None):
            self.send_response(refusal[0])
            self.send_header("X-Error-Code", refusal[1])
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        time.sleep({"/slow": 0.3, "/silent": 1}.get(self.path, 0))
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"/cut": CONTENT[:1000], "/corrupt": CONTENT[::-1], "/silent": b""}.get(self.path, CONTENT))

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKSTAT_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("TOKSTAT_MIRROR", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests, running.url = [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def get(server, path="/file"):
    return store.download(server.url + path, SHA256, "file.bin")


def test_a_file_is_downloaded_once_and_then_works_offline(server, monkeypatch):
    assert get(server).read_bytes() == CONTENT
    monkeypatch.setenv("TOKSTAT_OFFLINE", "1")
    assert get(server).read_bytes() == CONTENT
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("path", "cause"), [("/cut", "cut off"), ("/corrupt", "SHA-256"), ("/missing", "404"), ("/silent", "in time")]
)
def test_a_bad_reply_leaves_nothing_and_names_the_address_and_the_place(path, cause, server, monkeypatch):
    monkeypatch.setattr(store, "TIMEOUT_SECONDS", 0.3 if path == "/silent" else 30)
    with pytest.raises(TokstatError, match=cause) as raised:
        get(server, path)
    assert server.url + path in str(raised.value)
    assert str(store.cache_path(SHA256, "file.bin")) in str(raised.value)
    assert not [file for file in store.home().rglob("*") if file.is_file() and file.stat().st_size > 100]


def test_a_damaged_cache_is_downloaded_again_or_refused_offline(server, monkeypatch):
    get(server).write_bytes(b"damaged")
    with monkeypatch.context() as offline, pytest.raises(TokstatError, match="is damaged in the cache"):
        offline.setenv("TOKSTAT_OFFLINE", "1")
        get(server)
    assert get(server).read_bytes() == CONTENT


def test_two_runs_at_once_share_one_download(server):
    with ThreadPoolExecutor(2) as pool:
        paths = list(pool.map(lambda _: get(server, "/slow"), range(2)))
    assert [path.read_bytes() for path in paths] == [CONTENT, CONTENT]
    assert len(server.requests) == 1


def test_the_mirror_comes_first_but_only_with_the_right_hash(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKSTAT_MIRROR", str(tmp_path))
    (tmp_path / "file.bin").write_bytes(CONTENT)
    assert (get(server), server.requests) == (tmp_path / "file.bin", [])
    (tmp_path / "file.bin").write_bytes(b"another file")
    assert get(server).read_bytes() == CONTENT


def test_a_corpus_file_is_looked_for_in_its_folder_and_then_at_the_top_of_the_mirror(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKSTAT_MIRROR", str(tmp_path))
    (tmp_path / "corpus").mkdir()
    places = [tmp_path / "corpus" / "file.bin", tmp_path / "file.bin"]
    for place in places:
        place.write_bytes(CONTENT)
    for place in places:
        assert store.download(server.url, SHA256, "file.bin", "corpus") == place
        place.write_bytes(b"another file")
    assert not server.requests


def test_an_unknown_users_home_is_taken_as_a_plain_name(monkeypatch):
    monkeypatch.setenv("TOKSTAT_HOME", "~no-such-user/cache")
    monkeypatch.setenv("TOKSTAT_MIRROR", "~no-such-user/mirror")
    assert store.home().parts[-2:] == ("~no-such-user", "cache")
    with pytest.raises(TokstatError, match="~no-such-user/mirror, which is not a folder"):
        fetch(["mistral"])


@pytest.mark.parametrize(("name", "fix"), [("owner/gated", "hf auth login"), ("owner/misspelt", "Check the spelling")])
def test_a_refused_repository_gets_one_message(name, fix, server, cli, tmp_path):
    done = cli("compare", "-c", "sample", "-t", name, env={"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf")})
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: {name} is ") and fix in done.stderr and done.stderr.count("\n") == 1


def test_fetch_makes_a_mirror_that_serves_a_machine_without_internet(cli, tmp_path):
    assert cli("fetch", "mistral,gpt2", "-o", tmp_path / "mirror").returncode == 0
    elsewhere = {"TOKSTAT_HOME": tmp_path / "empty", "TOKSTAT_MIRROR": tmp_path / "mirror", "TOKSTAT_OFFLINE": "1"}
    elsewhere = {name: str(value) for name, value in (elsewhere | {"HF_HOME": tmp_path / "empty"}).items()}
    done = cli("compare", "-l", "mi", "-t", "mistral,gpt4,gpt2", "-f", "json", env=elsewhere)
    printed = json.loads(done.stdout)
    assert [row["tokenizer"] for row in printed["results"]] == ["mistral", "gpt2"]
    assert "model-written sample, standing in for FLORES" in printed["signature"]["corpus"]
    assert done.returncode == 1
    assert "error: gpt4: https://" in done.stderr and "cl100k_base.tiktoken in a folder" in done.stderr
    listed = json.loads(cli("list", "-f", "json", env=elsewhere).stdout)["results"]
    assert {row["name"] for row in listed if row.get("found_in")} == {"mistral", "gpt2"}


def test_fetch_promises_no_mirror_of_what_a_mirror_does_not_serve(load, tmp_path):
    result = fetch(["openai-community/gpt2", str(load("mistral").source.path)], mirror=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["openai-community--gpt2"]
    assert "Copy it as it is" in result.failures[0]


def test_fetch_replaces_no_file_and_can_be_repeated(tmp_path):
    fetch(["gpt2"], mirror=tmp_path)
    assert not fetch(["gpt2"], mirror=tmp_path).failures
    (tmp_path / "gpt2.json").write_text("mine")
    with pytest.raises(TokstatError, match="exists with other content"):
        fetch(["gpt2"], mirror=tmp_path)
    with pytest.raises(TokstatError, match="is a file, and the output is a folder"):
        fetch(["gpt2"], mirror=tmp_path / "gpt2.json")
    assert (tmp_path / "gpt2.json").read_text() == "mine"
