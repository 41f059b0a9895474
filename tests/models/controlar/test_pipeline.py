"""`controlar.safetensors` holds the outputs of ControlAR's code (commit 87e32e9) for the weights of `conftest.py`."""

import base64
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from fastapi.testclient import TestClient
from PIL import Image
from safetensors.numpy import load_file
from safetensors.torch import load_file as load_weights
from safetensors.torch import save_file

import scenewright
from scenewright import Picture, Scene, ScenewrightError, ScenewrightWarning
from scenewright.data.folder import Folder
from scenewright.models.controlar import download
from scenewright.models.controlar.control_encoder import render_color_map
from scenewright.models.controlar.pipeline import ControlARPipeline
from scenewright.sampling.engines import onnx_engine
from scenewright.sampling.engines.engine import MASK_TOKEN_ID
from scenewright.sampling.engines.onnx_graph import FLOAT_KERNELS
from scenewright.sampling.logits import SamplingParams, sample_gumbel_noise
from scenewright.sampling.reference import sample_reference_tokens
from scenewright.sampling.sampler import SamplingJob
from scenewright.scene.layers import SegmentationMaps
from scenewright.story.illustrate import illustrate
from scenewright.studio.app import create_app
from scenewright.text import t5
from scenewright.training.pipeline import train
from scenewright.training.tasks import lora

EXPECTED = load_file(Path(__file__).with_name("controlar.safetensors"))
TEXT = "A red Dog (on grass),by night"
SCENE = Scene.from_spec({"size": "96", "regions": ["sky", {"grass": [0, 0.6, 1, 0.4]}, {"dog": [0.2, 0.4, 0.45, 0.5]}]})


@pytest.fixture(scope="module", params=["onnx", "torch"])
def pipeline(photo, request):
    """Both engines in float32."""
    pipeline = ControlARPipeline(photo.components, photo.name, request.param)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx_engine, "SMALL_MODEL_KERNELS", FLOAT_KERNELS)
        pipeline.warm_up()
    return pipeline


@pytest.mark.parametrize(("name", "layers"), [("scene", SCENE.layers), ("plain", SegmentationMaps.blank(96, 96))])
def test_logits_match_controlar_at_every_step(pipeline, name, layers):
    sequence = pipeline.build_sequence(pipeline.encode_prompt(TEXT), layers, EXPECTED[f"{name} tokens"])
    assert pipeline.sampler.compute_logits(sequence, 4) == pytest.approx(EXPECTED[f"{name} logits"], abs=1e-3)


def test_image_tokenizer_matches_controlar(photo):
    decoded = photo.components.image_tokenizer.decode(torch.from_numpy(EXPECTED["scene tokens"]).view(1, 6, 6))
    assert decoded[0, :, ::5, ::5].numpy() == pytest.approx(EXPECTED["pixels"], abs=1e-4)
    y, x = np.mgrid[:96, :96]
    image = Image.fromarray(np.dstack([x * y % 256, x * 2, (x + y) % 7 * 36]).astype(np.uint8))
    assert photo.encode_image(image).ravel().tolist() == EXPECTED["encoded"].tolist()


@pytest.mark.parametrize("text", ["", TEXT])
def test_sampler_matches_the_reference(photo, pipeline, text):
    sequence = pipeline.build_sequence(
        pipeline.encode_prompt(text), SCENE.layers, np.where(np.arange(36) % 5, MASK_TOKEN_ID, 7)
    )
    params = SamplingParams(sample_gumbel_noise(np.random.default_rng(0), 36, 48), 4, 3, top_k=5)
    assert (
        pipeline.sampler.sample_tokens([SamplingJob(sequence, params)])[0].tolist()
        == sample_reference_tokens(photo.components.transformer, sequence, params).tolist()
    )


def test_local_edit_preserves_pixels_outside_its_region(photo, tmp_path):
    photo.generate("a dog", scene=SCENE, seed=1).save(tmp_path / "a.png")
    old = Picture.open(tmp_path / "a.png")
    new = photo.edit(old, scene=old.scene.add("kite", (0.85, 0.02, 0.13, 0.13)), seed=2)
    changed = (np.asarray(old.image) != np.asarray(new.image)).any(-1)
    assert changed[:32, 64:].any()
    assert not changed[40:].any()
    assert not changed[:, :56].any()


def test_no_scene_is_sampled(photo):
    picture = photo.generate("a cat", seed=0, size=(96, 48))
    assert (picture.image.size, picture.scene.shares()) == ((96, 48), {})


def test_color_map_has_one_flat_color_per_class(coco):
    scene = Scene.from_spec({"size": "8", "regions": [{"person": [0, 0, 0.5, 0.5]}, {"person": [0.5, 0, 0.5, 0.5]}]})
    color_map = render_color_map(scene.layers, coco)
    assert len(scene.layers.list_instances()) == 2
    assert color_map[[0, 0, -1], [0, -1, 0]].tolist() == [[220, 20, 60], [220, 20, 60], [0, 0, 0]]


def test_unsupported_input_gives_warnings(photo):
    with pytest.warns(ScenewrightWarning) as records:
        photo.plan("狗 " + "a " * 118 + "red cat", scene=SCENE.restyle("dog", {"colour": "red"}))
    assert ["狗" in str(records[0].message), str(records[1].message)[-12:]] == [True, "cut: red cat"]
    assert "attributes colour" in str(records[2].message)


def test_story_substitutes_character_descriptions(photo, tmp_path):
    pages = [{"words": "One.", "prompt": "Rex on grass", "scene": ["grass", {"Rex": [0.1, 0.1, 0.5, 0.5]}]}]
    story = {
        "title": "T",
        "characters": {"Rex": "a red dog"},
        "pages": [*pages, {"words": "Two.", "prompt": "Rex by night"}],
    }
    (tmp_path / "story.yaml").write_text(json.dumps(story))
    pictures = [
        Picture.open(file)
        for file in sorted(illustrate(tmp_path / "story.yaml", tmp_path / "b.pdf", photo)[2].iterdir())
    ]
    assert [picture.text for picture in pictures] == ["a red dog on grass", "a red dog by night"]
    assert "dog" in pictures[0].scene.shares()


def test_studio_generates_and_edits_its_example(photo):
    with TestClient(create_app([photo]), base_url="http://127.0.0.1") as client:
        [info] = client.get("/api/models").json()
        response = client.post("/api/generate", json={"text": info["example_text"], "canvas": info["example"]}).json()
        edit = {"picture": response["pictures"][0]["png"], "text": "a cat"}
        [edited] = client.post("/api/edit", json=edit).json()["pictures"]
    assert (len(info["classes"]), len(edited["things"]), base64.b64decode(edited["png"])[1:4]) == (133, 3, b"PNG")


@pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")
def test_lora_overfits_a_new_class_and_is_merged_on_load(photo, checkpoint_directory, tmp_path, monkeypatch):
    for name, values in (("images", np.tri(96) * 200), ("masks", np.tri(96))):
        (tmp_path / name).mkdir()
        Image.fromarray(values.astype(np.uint8)).save(tmp_path / name / "a.png")
    (tmp_path / "classes.txt").write_text("sky\nlava\n")
    data, optimizer = Folder(tmp_path), lora.STAGE_CONFIG.optimizer.model_copy(update={"learning_rate": 3e-3})
    monkeypatch.setattr(lora, "STAGE_CONFIG", lora.STAGE_CONFIG.model_copy(update={"optimizer": optimizer}))
    first = train(data, tmp_path / "first", start_from=checkpoint_directory, steps=30, accumulate=1)
    tuned = scenewright.load(train(data, tmp_path / "second", start_from=first, steps=1), "cpu")
    scene, expected_tokens = Scene(data[0].layers, data.classes), photo.encode_image(data[0].image)
    generated = tuned.generate(data[0].captions[0], scene=scene, seed=0, guidance=1)
    assert (np.array(generated.tokens) == expected_tokens).mean() > 0.8
    assert (np.array(photo.generate(data[0].captions[0], seed=0, guidance=1).tokens) == expected_tokens).mean() < 0.3
    assert [record.steps for record in tuned.history] == [30, 1]


def test_stored_lora_loads(photo, checkpoint_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(checkpoint_directory, "controlar")
    tuned = scenewright.load(stored := Path(__file__).parents[2] / "stored/1/lora", "cpu")
    assert ([record.steps for record in tuned.history], "lava" in tuned.classes) == ([3], True)
    adapters, base_weights = load_weights(stored / "lora.safetensors"), photo.components.transformer.state_dict()
    squared_change = sum(
        (weight - base_weights[key]).square().sum() for key, weight in tuned.components.transformer.state_dict().items()
    )
    expected = sum(
        (up @ adapters[key[:-2] + "down"]).square().sum() for key, up in adapters.items() if key[-2:] == "up"
    )
    assert float(squared_change) == pytest.approx(float(expected), rel=0.01)
    assert squared_change > 0


@pytest.mark.parametrize(("change", "message"), [("extra", "that ControlAR does not"), ("norm.weight", "norm.weight")])
def test_missing_or_unexpected_key_raises(checkpoint_directory, tmp_path, change, message):
    shutil.copytree(checkpoint_directory, tmp_path / "copy")
    weights = load_weights(checkpoint_directory / "seg_cocostuff.safetensors")
    if weights.pop(change, None) is None:
        weights[change] = torch.ones(1)
    save_file(weights, tmp_path / "copy/seg_cocostuff.safetensors")
    with pytest.raises(ScenewrightError, match=message):
        scenewright.load(tmp_path / "copy")


def test_download_prints_the_size_and_fetches_only_encoder_shards(checkpoint_directory, tmp_path, monkeypatch, capsys):
    shutil.copytree(checkpoint_directory / "flan-t5-xl", tmp_path, dirs_exist_ok=True)
    shards = {"shared.weight": "model.safetensors", "decoder.x": "other.safetensors"}
    (tmp_path / download.T5_INDEX_FILE).write_text(json.dumps({"weight_map": shards}))
    requests = []

    def fake_download(repository, name):
        requests.append((repository, name, "GB" in capsys.readouterr().err))
        return (tmp_path if repository == download.T5_REPOSITORY else checkpoint_directory) / name

    monkeypatch.setattr(download, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(download, "hf_hub_download", fake_download)
    assert scenewright.load("photo", "cpu").generate("a dog", seed=0).model == "photo"
    assert [notice_printed for *_, notice_printed in requests] == [True] + [False] * 5
    assert [name[:2] for name in requests[3:5]] == [
        ("peizesun/llamagen_t2i", "vq_ds16_t2i.pt"),
        ("wondervictor/ControlAR", "seg_cocostuff.safetensors"),
    ]


def test_failed_download_prints_one_error_line(run_cli_subprocess, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    result = run_cli_subprocess("generate", "a dog", "--model", "photo", cwd=tmp_path)
    notice, error = result.stderr.splitlines()
    assert (result.returncode, notice, error[:18]) == (1, download.DOWNLOAD_NOTICE, "error: cannot load")


def test_t5_is_built_once_for_several_prompts(checkpoint_directory, monkeypatch):
    build, calls = t5.build_pretrained_network, []
    monkeypatch.setattr(t5, "build_pretrained_network", lambda *arguments: calls.append(arguments) or build(*arguments))
    model = scenewright.load(checkpoint_directory, "cpu", "torch")
    assert not np.array_equal(model.encode_prompt("a dog"), model.encode_prompt("a"))
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("index_name", "message"),
    [
        (None, r"has no model\.safetensors\.index\.json, .* or pytorch_model\.bin"),
        ("model.safetensors.index.json", "has no encoder-shard"),
        ("pytorch_model.bin.index.json", "has no encoder-shard"),
    ],
)
def test_missing_t5_weights_are_reported_on_load(checkpoint_directory, tmp_path, index_name, message):
    t5_directory = shutil.copytree(checkpoint_directory, tmp_path / "copy") / "flan-t5-xl"
    (t5_directory / "model.safetensors").unlink()
    if index_name:
        shards = {"shared.weight": "encoder-shard", "lm_head.weight": "decoder-shard"}
        (t5_directory / index_name).write_text(json.dumps({"weight_map": shards}))
    with pytest.raises(ScenewrightError, match=message):
        scenewright.load(tmp_path / "copy", "cpu", "torch")


def test_controlars_checkpoints_directory_loads(photo, checkpoint_directory, tmp_path):
    """The layout in ControlAR's README, which has T5 as .bin shards."""
    t5_directory = shutil.copytree(checkpoint_directory / "flan-t5-xl", tmp_path / "t5-ckpt/flan-t5-xl")
    for directory, name in (("t2i/seg", "seg_cocostuff.safetensors"), ("vq", "vq_ds16_t2i.pt")):
        (tmp_path / directory).mkdir(parents=True)
        shutil.copy(checkpoint_directory / name, tmp_path / directory)
    (t5_directory / "model.safetensors").unlink()
    weights = load_weights(checkpoint_directory / "flan-t5-xl/model.safetensors")
    weights["encoder.embed_tokens.weight"] = weights["shared.weight"]  # a .bin file keeps tied weights
    shards = {key: f"pytorch_model-0000{1 + index % 2}-of-00002.bin" for index, key in enumerate(weights)}
    for name in set(shards.values()):
        torch.save({key: weight for key, weight in weights.items() if shards[key] == name}, t5_directory / name)
    (t5_directory / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": shards}))
    assert np.array_equal(scenewright.load(tmp_path, "cpu", "torch").encode_prompt(TEXT), photo.encode_prompt(TEXT))

    shard = t5_directory / "pytorch_model-00002-of-00002.bin"
    for corrupt in (lambda: shard.write_bytes(shard.read_bytes()[:100]), lambda: torch.save(Path("object"), shard)):
        corrupt()
        with pytest.raises(ScenewrightError, match=shard.name):
            scenewright.load(tmp_path, "cpu", "torch").encode_prompt(TEXT)
