import json
import shutil

import pytest
from safetensors.torch import load_file, save_file

import scenewright
from scenewright import ScenewrightError

FILES = ["config.json", "classes.json", "words.json", "text_tokenizer.json", "transformer.safetensors"]


@pytest.fixture
def directory(tiny_model_directory, tmp_path):
    return shutil.copytree(tiny_model_directory, tmp_path / "model", ignore=shutil.ignore_patterns("training"))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["missing", "truncated", "wrong content"])
def test_damaged_file_is_named_in_a_one_line_error(directory, name, damage):
    content = (directory / name).read_bytes()
    (directory / name).unlink()
    if damage != "missing":
        (directory / name).write_bytes(content[: len(content) // 2] if damage == "truncated" else b'{"kind": 3}')
    with pytest.raises(ScenewrightError, match=name) as raised:
        scenewright.load(directory)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("damage", [lambda weight: weight / 0, lambda weight: weight[:1]], ids=["infinite", "shape"])
def test_invalid_weights_are_rejected(directory, damage):
    weights = load_file(directory / "transformer.safetensors")
    weights["text.embedding"] = damage(weights["text.embedding"])
    save_file(weights, directory / "transformer.safetensors")
    with pytest.raises(ScenewrightError, match=r"damaged model.*transformer\.safetensors"):
        scenewright.load(directory)


def test_newer_format_version_is_rejected(directory):
    (directory / "config.json").write_text(
        json.dumps(json.loads((directory / "config.json").read_text()) | {"version": 3})
    )
    with pytest.raises(ScenewrightError, match="newer"):
        scenewright.load(directory)


def test_misspelled_name_gets_a_suggestion():
    with pytest.raises(ScenewrightError, match="did you mean storybook"):
        scenewright.load("storybok")


def test_hub_download_excludes_executable_files(directory, monkeypatch):
    calls = []
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda repository, name: directory / name)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **options: calls.append(options) or directory)
    assert scenewright.load("an-owner/a-model").name == "an-owner/a-model"
    assert calls == [{"allow_patterns": ["*.json", "*.safetensors", "README.md"]}]


def test_model_name_excludes_its_path(directory):
    assert scenewright.load(directory).name == scenewright.load(str(directory)).name == "model"
