"""The real client library, against a local mock of the hub."""

import base64
import hashlib
import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import HfApi, constants

import scenewright
from scenewright.models.hub import upload

COMMIT = "a" * 40
REPOSITORY_INFO = {"id": "me/tiny", "sha": COMMIT}


class MockHubHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["Content-Length"])), self.server
        if self.path == "/api/repos/create":
            server.created = json.loads(body)
            self.send_body({"url": f"{server.url}/me/tiny"})
        elif "/preupload/" in self.path:
            files = json.loads(body)["files"]
            self.send_body({"files": [{**file, "uploadMode": "regular", "shouldIgnore": False} for file in files]})
        elif "/commit/" in self.path:
            added = (line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file")
            server.files |= {file["path"]: base64.b64decode(file["content"]) for file in added}
            self.send_body({"commitUrl": f"{server.url}/me/tiny/commit/{COMMIT}", "commitOid": COMMIT})
        else:
            self.send_body({})  # the card is valid

    def do_GET(self):
        files = self.server.files
        if not self.server.created:
            self.send_body({}, 404)
        elif "/resolve/" in self.path:
            self.send_body(files[self.path.rpartition("/")[2]])
        elif "/tree/" in self.path:
            self.send_body([{"type": "file", "path": name, "size": len(x), "oid": name} for name, x in files.items()])
        else:
            siblings = [{"rfilename": name} for name in files]
            self.send_body(REPOSITORY_INFO | {"siblings": siblings, "private": False})

    do_HEAD = do_GET

    def send_body(self, content, status=200):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        headers = {"Content-Length": len(body), "ETag": hashlib.sha1(body).hexdigest(), "X-Repo-Commit": COMMIT}
        for header in (headers | ({"X-Error-Code": "RepoNotFound"} if status == 404 else {})).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.url, server.created, server.files = f"http://127.0.0.1:{server.server_port}", None, {}
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")
def test_model_round_trips_through_the_hub(hub, tiny_model_directory, run_cli_subprocess, tmp_path):
    overrides = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_TOKEN": "token", "NO_PROXY": "127.0.0.1"}
    environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | overrides
    (shutil.copytree(tiny_model_directory, tmp_path / "model") / "private.safetensors").touch()
    uploaded = run_cli_subprocess("upload", tmp_path / "model", "me/tiny", env=environment)
    assert uploaded.stdout == "me/tiny\n", uploaded.stderr
    assert hub.created.get("private") or hub.created["visibility"] == "private"
    assert sorted(hub.files) == sorted(file.name for file in tiny_model_directory.iterdir() if file.is_file())
    assert "on the hub already" in run_cli_subprocess("upload", tiny_model_directory, "me/tiny", env=environment).stderr

    generated = run_cli_subprocess(
        "generate", "", "--model", "me/tiny", "--seed", 1, "-o", tmp_path / "a.png", env=environment
    )
    assert generated.returncode == 0, generated.stderr
    picture = scenewright.Picture.open(tmp_path / "a.png")
    assert (picture.model, picture.tokens) == (
        "me/tiny",
        scenewright.load(tiny_model_directory).generate("", seed=1).tokens,
    )


@pytest.fixture
def in_process_hub(hub, monkeypatch):
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_TOKEN", "token")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert HfApi().endpoint == hub.url
    return hub


def test_upload_lists_all_files_words_and_classes_before_sending(in_process_hub, tiny_model_directory, capsys):
    upload(tiny_model_directory, "me/tiny", dry_run=True)
    summary = capsys.readouterr().err
    assert (in_process_hub.created, in_process_hub.files) == (None, {})
    upload(tiny_model_directory, "me/tiny")
    assert summary in capsys.readouterr().err
    assert "me/tiny, a new private repository" in summary
    files = in_process_hub.files
    class_names = [entry["name"] for entry in json.loads(files["classes.json"])]
    assert set(summary.split()) >= set(json.loads(files["words.json"]))
    assert all(name in " ".join(summary.split()) for name in [*files, *class_names, "Fluent Emoji"])


def test_upload_lists_autoencoder_words_and_existing_visibility(in_process_hub, capsys):
    in_process_hub.created = {"visibility": "public"}
    upload("shapes", "me/tiny", replace=True, dry_run=True)
    summary = capsys.readouterr().err
    assert "me/tiny, an existing public repository" in summary
    assert "circle heptagon hexagon nonagon octagon pentagon square star triangle" in summary
