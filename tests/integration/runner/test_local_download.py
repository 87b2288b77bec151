"""Downloads from a hub on loopback. Each has its own process, as HF_ENDPOINT is read on import."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

COMMIT = "c0" * 20
BLOCK = constants.DOWNLOAD_CHUNK_SIZE
"""The library writes whole blocks, so a line that drops loses what had come of the last."""
WEIGHTS = bytes(range(256)) * (BLOCK // 100)
SHARD = "model-00002-of-00002.safetensors"
NEEDED = {
    "config.json": b'{"a": 1}',
    "tokenizer.json": b'{"b": 1}',
    "tokenizer_config.json": b'{"c": 1}',
    "model.safetensors.index.json": json.dumps(
        {"weight_map": {"x": "model-00001-of-00002.safetensors", "y": SHARD}}
    ).encode(),
    "model-00001-of-00002.safetensors": b"first shard",
    SHARD: WEIGHTS,
}

PROGRAM = """
import sys, time
from clawbus_common.runtime import model_files
from clawbus_runner.local import download
time.sleep = lambda _: None  # The library pauses for a second before each new try.
model_files.TIMEOUT_SECONDS = float(sys.argv[3])
print(download.is_downloaded(sys.argv[1]))
try:
    print(download.download(sys.argv[1], progress=sys.argv[2] == "True"))
except download.LocalModelError as error:
    sys.exit(str(error))
"""
ENCODER_PROGRAM = """
import sys
from clawbus_common.errors import ClawbusError
from clawbus_memory.search.model.download import model_folder
try:
    print(sys.argv[1], model_folder(sys.argv[1]), sep="\\n")
except ClawbusError as error:
    sys.exit(str(error))
"""


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.partition("/resolve/main/")[2]
        if (content := self.server.files.get(name)) is None:
            self.begin(404, 0, **{"X-Error-Code": "EntryNotFound"})
            return
        # The hub tags a large file with its SHA-256, and a small one with a Git id.
        digest = hashlib.sha1 if name.endswith(".json") else hashlib.sha256
        etag = self.server.etag or digest(content).hexdigest()
        self.begin(200, self.server.claimed_size or len(content), ETag=f'"{etag}"')

    def do_GET(self):
        hub = self.server
        if self.path.startswith("/api/models/"):
            files = [{"rfilename": name} for name in hub.files]
            body = json.dumps({"id": "acme/chat", "sha": COMMIT, "siblings": files}).encode()
            self.begin(200 if "acme/chat" in self.path else 404, len(body))
            self.wfile.write(body)
            return
        name = self.path.partition("/resolve/main/")[2]
        offset = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.honours_range else 0
        body = hub.files[name][offset:]
        self.begin(206 if offset else 200, len(body))
        if name == SHARD:
            body = hub.spoil(body, offset)
            hub.shard_bytes_sent += len(body)
        self.wfile.write(body)

    def begin(self, status, length, **headers):
        self.server.requests += 1
        self.send_response(status)
        for name, value in {"Content-Length": length, "X-Repo-Commit": COMMIT, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    etag = claimed_size = None
    honours_range = True
    requests = shard_bytes_sent = 0

    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.home = home
        self.files = {**NEEDED, "onnx/model.onnx": b"unused", "pytorch_model.bin": b"unused"}
        self.spoil = lambda body, offset: body

    def download(self, model_id="acme/chat", *, progress=False, port=None, timeout=30, program=PROGRAM):
        return subprocess.run(
            [sys.executable, "-c", program, model_id, str(progress), str(timeout)],
            env={
                "PATH": os.environ["PATH"],
                "HF_HOME": str(self.home),
                "HF_ENDPOINT": f"http://127.0.0.1:{port or self.server_port}",
                "HF_HUB_ETAG_TIMEOUT": "1000000",
            },
            capture_output=True,
            text=True,
            timeout=90,
        )


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path / "hf") as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def files_of(result):
    assert result.returncode == 0, result.stderr
    return {file.name: file.read_bytes() for file in Path(result.stdout.splitlines()[1]).iterdir()}


def failure_of(result):
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_fetches_only_the_needed_files_and_then_stays_offline(hub):
    first = hub.download(progress=True)
    assert files_of(first) == NEEDED
    assert first.stdout.startswith("False")
    assert "Downloading chat" in first.stderr

    hub.requests = 0
    second = hub.download(progress=True)
    assert files_of(second) == NEEDED
    assert second.stdout.startswith("True")
    assert (hub.requests, second.stderr) == (0, "")


def test_a_missing_shard_is_noticed_and_fetched(hub):
    (Path(hub.download().stdout.splitlines()[1]) / SHARD).resolve().unlink()
    again = hub.download()
    assert again.stdout.startswith("False")
    assert files_of(again) == NEEDED
    assert again.stderr == ""


@pytest.mark.parametrize("honours_range", [True, False])
def test_an_interrupted_download_goes_on_in_the_next_process(hub, honours_range):
    """Also fails when `huggingface_hub` changes the `http_get` that this relies on."""
    hub.spoil = lambda body, offset: b"" if offset else body[:BLOCK]
    assert "Cannot download acme/chat" in failure_of(hub.download())

    hub.spoil, hub.honours_range, hub.shard_bytes_sent = (lambda body, offset: body), honours_range, 0
    assert files_of(hub.download()) == NEEDED
    assert hub.shard_bytes_sent == len(WEIGHTS) - (BLOCK if honours_range else 0)


def test_two_processes_on_a_dropping_line_fetch_each_byte_once(hub):
    hub.spoil = lambda body, offset: body[:BLOCK]
    with ThreadPoolExecutor() as threads:
        results = [threads.submit(hub.download) for _ in range(2)]
    assert [files_of(result.result()) for result in results] == [NEEDED, NEEDED]
    assert hub.shard_bytes_sent == len(WEIGHTS)


def test_a_damaged_file_is_not_kept(hub):
    hub.spoil = lambda body, offset: body[::-1]
    assert f"{SHARD} of acme/chat arrived damaged" in failure_of(hub.download())
    hub.spoil = lambda body, offset: body
    assert files_of(hub.download()) == NEEDED


@pytest.mark.parametrize(
    ("setting", "value", "cause"),
    [
        ("files", {"model-q4.gguf": b"x"}, "not a GGUF or ONNX copy"),
        ("claimed_size", 10**16, "Free some space"),
        ("etag", "../outside", "does not answer like a Hugging Face hub"),
    ],
)
def test_refuses_before_fetching_weights(hub, setting, value, cause):
    setattr(hub, setting, value)
    assert cause in failure_of(hub.download())
    assert hub.shard_bytes_sent == 0


def test_an_embedding_model_is_checked_too_and_may_lack_an_optional_file(hub):
    hub.files = {"config.json": b"{}", "tokenizer.json": b"[]", "model.safetensors": b"weights"}
    hub.etag = "0" * 64
    assert "arrived damaged). Set HF_ENDPOINT" in failure_of(hub.download(program=ENCODER_PROGRAM))

    hub.etag = None
    assert files_of(hub.download(program=ENCODER_PROGRAM)) == hub.files


def test_an_unknown_model_is_named(hub):
    message = failure_of(hub.download("acme/typo"))
    assert "acme/typo is not available" in message
    assert "HTTP 404" in message


def test_a_silent_hub_times_out_whatever_the_environment_allows(hub):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        message = failure_of(hub.download(port=silent.getsockname()[1], timeout=0.2))
    assert "timed out" in message
    assert "HF_ENDPOINT" in message


def test_an_unwritable_cache_is_named(hub):
    hub.home.mkdir()
    (hub.home / "hub").write_text("a file, not a folder")
    assert "Set HF_HOME" in failure_of(hub.download())


def test_importing_the_interface_loads_no_heavy_library():
    program = "import sys, clawbus_runner.local.pool, clawbus_runner.local.catalog; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"mistralrs", "huggingface_hub", "fastapi", "httpx", "httpx2", "litellm", "rich"}
