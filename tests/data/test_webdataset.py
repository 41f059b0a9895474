"""WebDataset shards, from a directory and from a local HTTP server."""

import io
import tarfile
import threading
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.data.folder import Folder
from scenewright.data.formats.archives import redact_url

SECRET = "s3cr3t"


class RangeRequestHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.server.failure_count:
            self.server.failure_count -= 1
            self.send_response(503)
            self.send_header("Retry-After", "0")
            self.end_headers()
            return
        with open(self.translate_path(self.path), "rb") as file:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            content = file.read()[first : last + 1]
        self.server.sent_byte_count += len(content)
        self.send_response(206)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


@pytest.fixture
def root(write_files, class_ids):
    root = write_files({"classes.txt": "sky\ndog"})
    for index in range(2):
        members = {"jpg": class_ids * 0, "mask.png": class_ids ^ index, "txt": None, "depth.png": class_ids}
        with tarfile.open(root / f"set-{index:02}.tar", "w") as shard:
            for extension, values in members.items():
                content = io.BytesIO(f"index {index}".encode() if values is None else b"")
                if values is not None:
                    Image.fromarray(values.astype(np.uint8)).save(content, "JPEG" if extension == "jpg" else "PNG")
                (member := tarfile.TarInfo(f"v1.0/{index}.{extension}")).size = len(content.getvalue())
                shard.addfile(member, io.BytesIO(content.getvalue()))
    return root


@pytest.fixture
def server(root):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(RangeRequestHandler, directory=root)) as server:
        server.failure_count, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        server.sent_byte_count = 0
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("source", ["{root}", "{root}/set-{{00..01}}.tar", "{url}/set-{{00..01}}.tar"])
def test_shards_are_read_from_a_directory_a_pattern_or_http(root, server, source):
    is_remote = source.startswith("{url}")
    data = Folder(source.format(root=root, url=server.url), root / "classes.txt" if is_remote else None)
    samples = [(data[index].captions[0], data.classes[data[index].layers.labels[0, 0]].name) for index in (0, 1)]
    assert samples == [("index 0", "sky"), ("index 1", "dog")]
    assert data.ignored_files == ["*.depth.png in shards: 2"]


def test_remote_shards_are_fetched_once_and_their_url_is_not_stored(root, server, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache := tmp_path_factory.mktemp("cache")))
    arguments = (f"{server.url}/set-{{00..01}}.tar?signature={SECRET}", root / "classes.txt")
    Folder(*arguments)
    shard_size, first_count = (root / "set-00.tar").stat().st_size, server.sent_byte_count
    assert 2 * shard_size <= first_count < 2.5 * shard_size  # the first headers are read twice
    data = Folder(*arguments)
    assert (server.sent_byte_count, data[1].captions) == (first_count, ("index 1",))
    assert not any(SECRET.encode() in file.read_bytes() for file in cache.rglob("*") if file.is_file())


def test_masks_that_only_a_later_shard_has_are_used(root):
    with tarfile.open(root / "set-00.tar") as source, tarfile.open(root / "first.tar", "w") as shard:
        shard.addfile(member := source.getmember("v1.0/0.jpg"), source.extractfile(member))
    with pytest.warns(ScenewrightWarning, match="skipped 1 of 3.*first.tar.*no labels"):
        assert len(Folder(root)) == 2


def test_streamed_shard_is_read_in_one_pass_and_equals_an_indexed_one(root, server):
    data = Folder(f"{server.url}/set-{{00..01}}.tar", root / "classes.txt", indexed_shards=1)
    server.sent_byte_count, problems, expected = 0, [], Folder(root)[1]
    [sample] = data.stream.iterate_samples(0, problems)
    assert (len(data), problems, server.sent_byte_count) == (1, [], (root / "set-01.tar").stat().st_size)
    assert (sample.image, sample.captions) == (expected.image, expected.captions)
    assert np.array_equal(sample.layers.labels, expected.layers.labels)


def test_truncated_streamed_shard_is_an_error(root):
    (root / "set-01.tar").write_bytes((root / "set-01.tar").read_bytes()[:600])
    with pytest.raises(ScenewrightError, match=r"set-01\.tar is not a complete"):
        list(Folder(root, indexed_shards=1).stream.iterate_samples(0, []))


def test_too_many_streamed_shards_are_refused_before_any_is_read(root):
    with pytest.raises(ScenewrightError, match="at most 32,768 can be streamed"):
        Folder(root / "set-{00000..32769}.tar", indexed_shards=1)


def test_retries_do_not_log_the_signed_url(root, server, caplog):
    server.failure_count = 1
    assert len(Folder(f"{server.url}/set-00.tar?signature={SECRET}", root / "classes.txt")) == 1
    assert "retrying" in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    ("name", "cause"), [("set-00.tar", "--classes"), ("missing.tar", "cannot read"), ("set.zip", "nor a pattern")]
)
def test_errors_do_not_quote_the_signed_url(server, name, cause):
    with pytest.raises(ScenewrightError, match=cause) as error:
        Folder(f"{server.url}/{name}?signature={SECRET}/{SECRET}")
    assert SECRET not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize(
    ("url", "expected"),
    [("https://me:pw@host/a/b.tar?c=/d", "b.tar"), ("https://me:pw@host", "the URL"), ("a/b?.tar", "a/b?.tar")],
)
def test_redact_url(url, expected):
    assert redact_url(url) == expected
