import asyncio
import base64
import copy
import io
import mimetypes
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import numpy as np
import pytest
from fastapi import HTTPException
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from scenewright import Scene
from scenewright.models import model_directory
from scenewright.studio import app
from scenewright.studio.canvas import Canvas
from scenewright.studio.canvas_metadata import METADATA_KEY, embed_canvas, read_canvas
from scenewright.studio.messages import rewrite_advice
from scenewright.studio.model_info import describe_model
from scenewright.studio.model_pool import list_default_models
from scenewright.studio.request_queue import RequestQueue

BLANK_PAINT = {"width": 1, "height": 1, "runs": [[-1, 1]]}


@pytest.fixture(scope="module")
def client(storybook):
    with TestClient(app.create_app([storybook]), "http://127.0.0.1:7860") as test_client:
        yield test_client


def decode_image(picture):
    return Image.open(io.BytesIO(base64.b64decode(picture["png"])))


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({}, 200),
        ({"origin": "http://127.0.0.1:7860", "sec-fetch-site": "same-origin"}, 200),
        ({"host": "localhost:7860"}, 200),
        ({"host": "studio.example"}, 400),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://127.0.0.1:8000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_only_same_origin_requests_are_accepted(client, headers, expected_status):
    assert client.get("/api/models", headers=headers).status_code == expected_status
    assert client.post("/api/generate", json={}, headers=headers).status_code == expected_status


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("generate", {"model": "../weights/storybook"}, "model must be one of storybook"),
        ("generate", {"count": 99}, "count: "),
        ("generate", {"seed": -1}, "seed must be"),
        ("generate", {"canvas": {"paint": {"width": 2, "height": 2, "runs": [[0, 10**12]]}}}, "must add up"),
        ("generate", {"canvas": {"paint": {"width": 1, "height": 1, "runs": [[999, 1]]}}}, "only 133 labels"),
        ("edit", {"picture": "AAAA", "text": ""}, "the picture is damaged"),
        ("open", {"kind": "scene", "name": "examples/beach.yaml", "content": ""}, "is not a list"),
        ("book", {"title": "", "pages": []}, "pages: "),
        ("book", {"pages": []}, "title: this field is required"),
        ("generate", None, "the request body must be a JSON object"),
        ("generate", {"canvas": {"paint": BLANK_PAINT, "stamp": []}}, "canvas.stamp: unknown field"),
        ("scene", {"canvas": {"paint": BLANK_PAINT | {"depth": 1}}}, "canvas.paint.depth: unknown field"),
    ],
)
def test_invalid_request_returns_400_with_the_cause(client, path, body, message):
    response = client.post(f"/api/{path}", json=body)
    assert response.status_code == 400
    assert message in response.json()["detail"]


def test_body_size_is_limited_and_only_static_files_are_served(storybook, monkeypatch):
    monkeypatch.setattr(app, "MAX_REQUEST_BYTES", 1000)
    client = TestClient(app.create_app([storybook]), "http://localhost")
    assert client.post("/api/generate", json={"text": "a" * 2000}).status_code == 413
    assert client.get("/static/%2e%2e/app.py").status_code == 404
    assert set(client.get("/openapi.json").json()["paths"]) == {
        f"/api/{name}" for name in ("options", "models", "palette", "generate", "edit", "open", "scene", "book")
    }


def test_edit_with_the_returned_canvas_is_a_no_op(client, storybook):
    [first] = client.post("/api/generate", json={"text": "a cow and a xylophone", "seed": 1}).json()["pictures"]
    [result] = client.post("/api/edit", json={"picture": first["png"], "canvas": first["canvas"]}).json()["pictures"]
    assert [instance["look"]["kind"] for instance in result["things"]] == ["cow"]
    assert decode_image(result).tobytes() == decode_image(first).tobytes()
    assert result["canvas"] is None


@given(st.integers(0, 23))
def test_scene_round_trips_through_canvas(storybook_dataset, coco, index):
    scene = Scene(storybook_dataset[index].layers, coco, storybook_dataset[index].attributes)
    result = Canvas.model_validate_json(Canvas.from_scene(scene).model_dump_json()).to_scene(coco)
    assert result.image == scene.image
    assert sorted(map(str, result.looks.values())) == sorted(map(str, scene.looks.values()))


def test_concurrent_clients_get_their_own_image_or_503(server_url, storybook):
    def request_image(seed):
        return httpx2.post(
            f"{server_url}api/generate", json={"text": "a cat", "seed": seed}, timeout=120, trust_env=False
        )

    with ThreadPoolExecutor(20) as pool:
        responses = list(pool.map(request_image, range(20)))
    assert sum(response.status_code == 200 for response in responses) >= 12
    for seed, response in enumerate(responses):
        if response.status_code == 200:
            assert (
                decode_image(response.json()["pictures"][0]).tobytes()
                == storybook.generate("a cat", seed=seed).image.tobytes()
            )
        else:
            assert (response.status_code, "busy" in response.json()["detail"]) == (503, True)


def test_queue_supersedes_pending_requests_and_is_bounded():
    async def submit_requests():
        queue, unblock = RequestQueue(), threading.Event()
        clients = ["first", "a", "b", "a", *[None] * 11]
        tasks = [asyncio.create_task(queue.run(client, unblock.wait)) for client in clients]
        await asyncio.sleep(0)
        unblock.set()
        return await asyncio.gather(*tasks, return_exceptions=True)

    with ThreadPoolExecutor(1) as pool:  # the browser's driver may hold this thread's event loop
        results = pool.submit(asyncio.run, submit_requests()).result()
    statuses = [result.status_code if isinstance(result, HTTPException) else 200 for result in results]
    assert statuses == [200, 409, *[200] * 12, 503]


def test_static_media_types_ignore_the_system_table(storybook, monkeypatch):
    """On Windows `mimetypes` reads the registry, and a browser rejects a module script served as text/plain."""
    expected = {"static/main.js": "text/javascript", "static/theme.css": "text/css", "static/logo.svg": "image/svg+xml"}
    monkeypatch.setattr(mimetypes, "_db", mimetypes.MimeTypes())
    for suffix in (".js", ".css", ".svg", ".html"):
        mimetypes.add_type("text/plain", suffix)
    client = TestClient(app.create_app([storybook]), "http://localhost")
    for path, media_type in (expected | {"": "text/html"}).items():
        assert client.get(f"/{path}").headers["content-type"].partition(";")[0] == media_type


def test_opening_a_photo_or_a_sketch_as_an_image_is_refused(client):
    texture = Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8))
    sketch = Scene.from_spec(["sky", {"grass": [0, 0.6, 1, 0.4]}]).image
    for image, message in ((texture.resize((256, 256)), "unlike those"), (sketch, "open it as a scene")):
        image.save(buffer := io.BytesIO(), "JPEG")
        body = {"kind": "picture", "name": "a.jpg", "content": base64.b64encode(buffer.getvalue()).decode()}
        response = client.post("/api/open", json=body)
        assert (response.status_code, message in response.json()["detail"]) == (400, True)


def test_image_that_no_model_can_read_is_refused_without_shell_advice(client):
    texture = Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8))
    texture.resize((256, 256)).save(buffer := io.BytesIO(), "JPEG")
    response = client.post("/api/open", json={"name": "a.jpg", "content": base64.b64encode(buffer.getvalue()).decode()})
    assert response.json()["detail"] == (
        "a.jpg is not a sketch in the palette's colours, and the image is unlike those that storybook was trained on"
    )


def test_further_models_load_once_on_first_use(storybook):
    other, load_calls = copy.copy(storybook), []
    other.name = "other"
    loaders = {"other": lambda: load_calls.append(None) or other}
    client = TestClient(app.create_app([storybook], loaders=loaders), "http://localhost")
    assert client.get("/api/options").json()["models"] == ["storybook", "other"]
    assert [model["name"] for model in client.get("/api/models?name=storybook").json()] == ["storybook"]
    assert len(load_calls) == 0
    for _ in range(2):
        assert [model["name"] for model in client.get("/api/models").json()] == ["storybook", "other"]
    assert len(load_calls) == 1


def test_default_models_have_scenes_and_bundled_weights(tmp_path, monkeypatch):
    for name, source in {"aerial": "storybook", "photo": "photo", "shapes": "shapes", "storybook": "storybook"}.items():
        source_directory = model_directory.BUNDLED_MODELS_DIRECTORY / source
        shutil.copytree(source_directory, tmp_path / name, ignore=shutil.ignore_patterns("*.safetensors"))
        for weights in source_directory.glob("*.safetensors"):
            (tmp_path / name / weights.name).touch()
    monkeypatch.setattr(model_directory, "BUNDLED_MODELS_DIRECTORY", tmp_path)
    assert list_default_models() == ["storybook", "aerial"]


def test_model_without_things_gets_the_landscape_example(storybook):
    model = copy.copy(storybook)
    model.get_info = lambda: storybook.get_info() | {"classes": ["mountain", "river", "sea", "sky"], "words": "any"}
    description = describe_model(model)
    labels = description.example.to_scene(model.classes).layers.labels
    assert description.example_text == "a mountain lake at sunset"
    assert [model.classes[label].name for label in labels[[10, 128, 240], 80]] == ["sky", "mountain", "river"]


def test_stored_canvas_is_used_only_if_it_matches_the_scene(storybook):
    canvas = describe_model(storybook).example
    scene = canvas.to_scene(storybook.classes)
    image = Image.open(io.BytesIO(embed_canvas(scene.to_bytes(), canvas)))
    assert read_canvas(image, scene) == canvas
    assert read_canvas(image, scene.replace("sky", "snow")) is None
    image.info[METADATA_KEY] = "{"
    assert read_canvas(image, scene) is None


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("unknown: x; see `scenewright info`", "unknown: x"),
        ("no words; --model landscape knows these", "no words; the model landscape knows these"),
        ("no words; --model photo takes any prompt", "no words"),
        ("a--b; c--d.png is damaged", "a--b; c--d.png is damaged"),
    ],
)
def test_shell_advice_is_rewritten(message, expected):
    assert rewrite_advice(message) == expected


@pytest.mark.parametrize(
    ("words", "message"), [("\u732b", "start the studio with a font"), ("word " * 1000, "too long")]
)
def test_book_errors_name_no_story_file_field(client, words, message):
    Image.new("RGB", (8, 8)).save(buffer := io.BytesIO(), "PNG")
    page = {"picture": base64.b64encode(buffer.getvalue()).decode(), "words": words}
    detail = client.post("/api/book", json={"title": "", "paper": "a5", "pages": [page]}).json()["detail"]
    assert (message in detail, "`" in detail) == (True, False)
