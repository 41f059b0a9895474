"""Runs the real libraries on small networks with fixed output layers."""

import numpy as np
import pytest
import torch
import transformers
from face_alignment import api
from face_alignment.detection.sfd import sfd_detector
from PIL import Image

from scenewright import Scene, ScenewrightError, ScenewrightWarning
from scenewright.data.loading import load_labeled_dataset
from scenewright.data.pseudo_labeling import PseudoLabeler
from scenewright.data.pseudo_labeling_config import PseudoLabelerConfig
from scenewright.scene.classes import HUMAN_PARTS


@pytest.fixture(scope="module")
def config(coco, tmp_path_factory):
    """Networks that predict one person, entirely upper clothes, in every image."""
    panoptic, parts = tmp_path_factory.mktemp("panoptic"), tmp_path_factory.mktemp("parts")
    labels = {label: entry.alias or entry.name for label, entry in enumerate(coco.entries)}
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "num_blocks": 1, "num_queries": 1}
    model = transformers.EomtForUniversalSegmentation(transformers.EomtConfig(**sizes, image_size=64, id2label=labels))
    with torch.no_grad():
        model.class_predictor.bias[0] = 50
        model.upscale_block.block[-1].layernorm2d.bias[:], model.mask_head.fc3.bias[:] = 5, 5
    model.save_pretrained(panoptic)
    transformers.EomtImageProcessor(size={"shortest_edge": 64, "longest_edge": 64}, do_pad=True).save_pretrained(
        panoptic
    )
    sizes = {"hidden_sizes": [8] * 4, "depths": [1] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8}
    parts_config = transformers.SegformerConfig(**sizes, id2label={0: "Background", 1: "Upper-clothes"})
    model = transformers.SegformerForSemanticSegmentation(parts_config)
    model.decode_head.classifier.bias.data[1] = 50
    model.save_pretrained(parts)
    transformers.SegformerImageProcessor(size={"height": 64, "width": 64}).save_pretrained(parts)
    return PseudoLabelerConfig(str(panoptic), str(parts), faces=False)


def test_pseudo_labels_are_cached(config, write_files, monkeypatch):
    root = write_files({"a.jpg": Image.new("RGB", (90, 50)), "b.jpg": b"broken"})
    with pytest.warns(ScenewrightWarning) as caught:
        data = load_labeled_dataset(root, None, None, config)
    assert "labels them" in str(caught[0].message)
    assert (len(data), data[0].captions, "model-labelled" in data.credit) == (1, ("a person",), True)
    assert (data[0].layers.human == HUMAN_PARTS.index("upper clothes")).all()
    monkeypatch.delattr(PseudoLabeler, "predict_scene")
    with pytest.warns(ScenewrightWarning):
        assert len(load_labeled_dataset(root, None, None, config)) == 1


def test_face_landmarks_fill_the_face_layer(config, tmp_path, monkeypatch):
    """face-alignment finds its weights in torch's cache. Random weights detect no face, so a box is patched in."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (directory := tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(api.FAN(4).state_dict(), directory / api.models_urls["2DFAN-4"].rpartition("/")[2])
    torch.save(sfd_detector.s3fd().state_dict(), directory / sfd_detector.models_urls["s3fd"].rpartition("/")[2])
    monkeypatch.setattr(sfd_detector.SFDDetector, "_filter_bboxes", lambda *_: [np.array([20.0, 20, 44, 44, 1])])
    photo = Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 128, 3), dtype=np.uint8))
    layers = PseudoLabeler(PseudoLabelerConfig(config.panoptic, None)).predict_scene(photo).layers
    assert layers.face[:, :64].any()
    assert not layers.face[:, 64:].any()


def test_scene_extract_labels_a_photo(config, run_cli_subprocess, write_files):
    root = write_files({"a.jpg": None})
    result = run_cli_subprocess(
        "scene", "extract", "a.jpg", "-o", "a.png", "--photo", "--panoptic-model", config.panoptic, cwd=root
    )
    assert Scene.open(root / "a.png").shares() == {"person": 1}, result.stderr


def test_missing_network_raises(write_files, tmp_path_factory):
    with pytest.warns(ScenewrightWarning), pytest.raises(ScenewrightError, match="cannot load"):
        load_labeled_dataset(
            write_files({"a.jpg": None}), None, None, PseudoLabelerConfig(str(tmp_path_factory.mktemp("empty")))
        )
