"""The bundled model on the fast engines."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import scenewright
from scenewright import Scene, ScenewrightError
from scenewright.models.letterbox import Letterbox
from scenewright.models.request import GenerationRequest, ImageCondition
from scenewright.networks.preprocessing import images_to_tensor
from scenewright.sampling.engines import onnx_engine
from scenewright.sampling.engines.onnx_engine import OnnxEngine
from scenewright.sampling.engines.onnx_graph import FLOAT_KERNELS, LARGE_MODEL_KERNELS
from scenewright.sampling.engines.torch_engine import TorchEngine
from scenewright.sampling.reference import compute_reference_logits
from scenewright.sampling.sampler import Sampler, SequenceSegment, build_cfg_batch
from scenewright.scene.attributes import CanvasScene


@pytest.fixture(scope="module")
def validation_sequences(storybook, storybook_dataset):
    """Ground-truth sequences of images outside the training set."""
    components, architecture, sequences = storybook.components, storybook.components.config.architecture, []
    for sample in map(storybook_dataset.__getitem__, range(4)):
        letterbox = Letterbox.from_size(architecture, sample.image.size, None)
        prompt = build_cfg_batch(components.text_encoder.encode(sample.captions[0]))
        *prefix, image = storybook.build_sequence(
            ImageCondition(GenerationRequest(prompt, letterbox, 0, 1), CanvasScene(sample.layers, sample.attributes))
        )
        tokens = (
            components.image_tokenizer.encode(images_to_tensor([sample.image], components.device)).flatten().numpy()
        )
        sequences.append([*prefix, SequenceSegment(image.conditioning, tokens)])
    return sequences


def test_float32_kernels_match_reference_logits(storybook, validation_sequences):
    network = storybook.components.transformer
    sampler = Sampler(network, partial(OnnxEngine, kernels=FLOAT_KERNELS))
    for sequence in validation_sequences:
        assert (
            np.abs(sampler.compute_logits(sequence, 3) - compute_reference_logits(network, sequence, 3).numpy()).max()
            < 1e-3
        )


@pytest.mark.parametrize(
    "engine", [OnnxEngine, partial(OnnxEngine, kernels=LARGE_MODEL_KERNELS), partial(TorchEngine, dtype=torch.bfloat16)]
)
def test_low_precision_changes_validation_loss_by_under_one_percent(storybook, validation_sequences, engine):
    network = storybook.components.transformer
    targets = torch.cat([torch.from_numpy(sequence[-1].tokens) for sequence in validation_sequences])
    fast, exact = (
        F.cross_entropy(
            torch.cat([torch.as_tensor(logits(sequence, 1)) for sequence in validation_sequences]), targets
        ).item()
        for logits in (Sampler(network, engine).compute_logits, partial(compute_reference_logits, network))
    )
    assert fast != exact
    assert fast == pytest.approx(exact, rel=0.01)


def test_logits_do_not_depend_on_thread_count(storybook, validation_sequences, monkeypatch):
    results = set()
    for threads in (1, 2, 3, 16):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        sampler = Sampler(storybook.components.transformer, partial(OnnxEngine, kernels=LARGE_MODEL_KERNELS))
        results.add(sampler.compute_logits(validation_sequences[0], 3).tobytes())
    assert len(results) == 1


def test_image_does_not_depend_on_its_batch(storybook):
    batch = list(storybook.generate_many("a cat by the sea", 5, seed=7))
    assert [picture.seed for picture in batch] == [7, 8, 9, 10, 11]
    assert len({picture.tokens for picture in batch}) == 5
    for picture in batch:
        assert storybook.generate(picture.text, seed=picture.seed).image == picture.image


def test_batch_takes_different_options_for_each_image(storybook, monkeypatch):
    monkeypatch.setattr(storybook.sampler.engine, "max_workers", 2)
    meadow = Scene.from_spec(["sky", {"grass": [0, 0.5, 1, 0.5]}])
    rows = [
        ("a dog", None, 1, None, None),
        ("at night", meadow, 2, 512, 4),
        ("a cow", Scene.from_spec([{"cow": [0.2, 0.4, 0.4, 0.4]}]), 3, None, 1),
        ("a boat", None, 4, (300, 200), 3),
        ("at sunset", meadow, 5, None, 1),
    ]
    texts, scenes, seeds, sizes, guidances = zip(*rows, strict=True)
    batch = storybook.generate_batch(texts, scenes=scenes, seeds=seeds, sizes=sizes, guidances=guidances)
    for picture, (text, scene, seed, size, guidance) in zip(batch, rows, strict=True):
        assert picture == storybook.generate(text, scene=scene, seed=seed, size=size, guidance=guidance)


def test_batch_reads_scenes_lazily_and_raises_at_the_invalid_row(storybook):
    class LazyScenes(Sequence):
        read_count = 0

        def __len__(self):
            return 1000

        def __getitem__(self, index):
            self.read_count += 1
            return "sketch.png" if index else None

    pictures = storybook.generate_batch(["a dog"] * 1000, scenes=(scenes := LazyScenes()))
    assert next(pictures).text == "a dog"
    with pytest.raises(ScenewrightError, match="scene must be"):
        next(pictures)
    assert scenes.read_count == 2


@pytest.mark.parametrize(("texts", "seeds"), [("a dog", None), (["a dog"], 1), (["a dog"], [1, 2]), (["a dog"], [])])
def test_batch_arguments_must_be_lists_of_one_length(storybook, texts, seeds):
    with pytest.raises(ScenewrightError, match=r"must (be a list|have one value for each)"):
        storybook.generate_batch(texts, seeds=seeds)


def test_empty_batch_has_no_images(storybook):
    assert list(storybook.generate_batch([])) == []


def test_generate_many_is_lazy(storybook):
    assert next(storybook.generate_many("", 10**9, seed=0)).seed == 0


def test_engines_sample_the_same_tokens_in_float32(monkeypatch):
    monkeypatch.setattr(onnx_engine, "SMALL_MODEL_KERNELS", FLOAT_KERNELS)
    models = (scenewright.load(device="cpu", engine=engine) for engine in ("onnx", "torch"))
    assert len({model.generate("a horse at night", seed=2).tokens for model in models}) == 1


@pytest.mark.parametrize(("count", "seed"), [(0, 0), (2, 2**63 - 1)])
def test_invalid_count_is_rejected_eagerly(storybook, count, seed):
    with pytest.raises(ScenewrightError, match="must be"):
        storybook.generate_many("", count, seed=seed)


def test_unknown_engine_error_lists_the_engines():
    with pytest.raises(ScenewrightError, match="choose onnx or torch"):
        scenewright.load(device="cpu", engine="fast")
