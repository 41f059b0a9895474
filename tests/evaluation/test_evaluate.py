import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from PIL import Image
from torch_fidelity import feature_extractor_inceptionv3

import scenewright
from scenewright import ScenewrightError
from scenewright.data.folder import Folder
from scenewright.data.subsets import split_dataset
from scenewright.evaluation import context, generation_metrics
from scenewright.evaluation.benchmark import BenchmarkCase, ExpectedObject
from scenewright.evaluation.evaluate import evaluate
from scenewright.evaluation.feature_extractors import ClipScorer, DinoFeatureExtractor, InceptionFeatureExtractor
from scenewright.evaluation.reconstruction import compute_image_metrics
from scenewright.networks.preprocessing import images_to_tensor, tensor_to_images

pytestmark = pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")


def test_all_metrics_are_reported_and_a_saved_probe_reproduces_them(
    tiny_model_directory, storybook_dataset, dino, clip, inception, vgg, tmp_path, monkeypatch
):
    monkeypatch.setattr(context, "VGG_MODEL_NAME", vgg[1])
    model, case = (
        scenewright.load(tiny_model_directory),
        BenchmarkCase("text", "<b>a dog</b>", None, [ExpectedObject(16, {})], {}),
    )
    options = {"count": 2, "benchmarks": {"own": [case]}, "probe_image_count": 4, "probe_path": tmp_path / "probe"}
    report = evaluate(
        model,
        storybook_dataset,
        extractor_config=context.FeatureExtractorConfig(dino, clip, inception, vgg[0]),
        **options,
    )
    metrics = json.loads(report.to_json())["measures"]
    pairs = {f"{name}_{source}" for name in ("fid", "fd", "kd", "clip") for source in ("text", "scene")}
    assert all(
        np.isfinite([metrics[key]["value"], metrics[key]["real"]]).all()
        for key in (*pairs, "miou_scene", "sketch", "kd_flat")
    )
    assert {"psnr_overall", "psnr_things", "perceptual_things", "iou_panoptic", "image_codes", "own_text"} < set(
        metrics
    )
    assert "&lt;b&gt;a dog" in report.to_html()

    missing = str(tmp_path / "missing")
    second_report = evaluate(
        model,
        storybook_dataset,
        extractor_config=context.FeatureExtractorConfig(dino, str(tmp_path), missing, missing),
        **options,
    )
    assert set(second_report.skipped) == {"FID", "CLIP score", "perceptual distance"}
    assert "Not measured: FID: cannot load" in second_report.to_text()
    assert (second_report["miou_scene"], second_report["fd_text"]) == (report["miou_scene"], report["fd_text"])


def test_validation_set_is_the_test_set_and_copies_are_detected(tiny_model_directory, dino, tmp_path, monkeypatch):
    model, data, prompts = scenewright.load(tiny_model_directory), Folder(tiny_model_directory.parent / "data"), []
    training, validation = split_dataset(data, 3)

    def copy_training_image(text, size, **_):
        prompts.append(text)
        return next(sample for sample in training if sample.image.size == size)

    monkeypatch.setattr(model, "generate", copy_training_image)
    monkeypatch.setattr(
        model, "generate_batch", lambda texts, sizes, **_: map(copy_training_image, texts, sizes, strict=True)
    )
    # A random network gives all images similar features.
    monkeypatch.setattr(generation_metrics, "COPY_SIMILARITY_THRESHOLD", 1 - 1e-6)
    missing = str(tmp_path / "missing")
    report = evaluate(
        model,
        data,
        probe_image_count=2,
        extractor_config=context.FeatureExtractorConfig(dino, str(tmp_path), missing, missing),
    )
    assert set(prompts) == {validation[index].captions[0] for index in range(3)}
    assert (report["copies"].value, report["copies"].real) == (1, 0)
    assert report["fd_flat"].value > 0


def test_psnr_is_that_of_the_saved_pixels(storybook, storybook_dataset):
    tokenizer, sample = storybook.components.image_tokenizer, storybook_dataset[1]
    [output] = tensor_to_images(
        tokenizer.decode(tokenizer.encode(images_to_tensor([sample.image], torch.device("cpu")))).detach()
    )
    squared_errors = np.square(np.asarray(output, float) - np.asarray(sample.image))
    metrics = {
        metric.key: metric.value
        for metric in compute_image_metrics(
            replace(storybook.components, decoder_instance_encoder=None), [sample], None
        )
    }
    for key, mask in (("psnr_overall", ...), ("psnr_things", sample.layers.instances > 0)):
        assert metrics[key] == pytest.approx(10 * np.log10(255**2 / squared_errors[mask].mean()), abs=0.01)


def test_features_are_equal_for_saved_and_in_memory_images(storybook_dataset, dino, clip, inception, tmp_path):
    storybook_dataset[0].image.save(tmp_path / "a.png")
    for extractor in (DinoFeatureExtractor(dino), InceptionFeatureExtractor(inception)):
        same, saved, other = map(
            extractor, (storybook_dataset[0].image, Image.open(tmp_path / "a.png"), storybook_dataset[1].image)
        )
        assert np.array_equal(same, saved)
        assert not np.allclose(same, other)
    assert 0 <= ClipScorer(clip)(storybook_dataset[0].image, "a very long text " * 50) <= 100


def test_a_file_of_inception_weights_cannot_run_code(tmp_path):
    class ExecutingPickle:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "weights.pth").write_bytes(pickle.dumps(ExecutingPickle(), protocol=2))
    with pytest.raises(ScenewrightError, match="cannot load"):
        InceptionFeatureExtractor(str(tmp_path / "weights.pth"))
    assert not (tmp_path / "ran").exists()


def test_offline_mode_uses_cached_inception_weights_and_never_downloads(inception, tmp_path, monkeypatch):
    downloads = []
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(torch.hub, "download_url_to_file", lambda url, *_, **__: downloads.append(url))
    with pytest.raises(ScenewrightError, match="HF_HUB_OFFLINE is set"):
        InceptionFeatureExtractor()
    (directory := tmp_path / "hub/checkpoints").mkdir(parents=True)
    shutil.copy(inception, directory / Path(feature_extractor_inceptionv3.URL_INCEPTION_V3).name)
    assert InceptionFeatureExtractor()(Image.new("RGB", (8, 8))).shape == (2048,)
    assert downloads == []
