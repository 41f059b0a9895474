import math

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from scenewright import ScenewrightError
from scenewright.scene.layers import SegmentationMaps
from scenewright.training import losses
from scenewright.training.perceptual import PerceptualFeatureExtractor
from scenewright.training.recipe import FeatureLossConfig
from scenewright.training.tasks.transformer import compute_sequence_loss, drop_text

COUNTS = [0, 1, 4, 7]


def build_crowd(count):
    """Touching people, each 10 wide and 20 tall, with a face of 6 by 6."""
    layers = SegmentationMaps.blank(80, 20)
    for person in range(count):
        body, face = np.s_[:, 10 * person : 10 * person + 10], np.s_[2:8, 10 * person + 2 : 10 * person + 8]
        layers.labels[body], layers.instances[body], layers.human[body] = 0, person + 1, 5
        layers.human[face] = 13
        layers.face[4, 10 * person + 4] = 2
    return layers


def test_equation_2_weights_both_terms_of_face_parts():
    scene, logits = torch.zeros(1, 159, 1, 2), torch.full((1, 159, 1, 2), -1.0)
    scene[0, [0, 153, 158], 0, 0] = 1
    off, on = math.log(1 + math.exp(-1)), math.log(1 + math.exp(1))
    other, face = 2 * on + (154 * 2 - 2) * off, on + (5 * 2 - 1) * off
    assert losses.weighted_bce(logits, scene).item() == pytest.approx((other + 20 * face) / (159 * 2))


@pytest.mark.parametrize("count", COUNTS)
def test_equation_1_pairs_each_face_with_its_target(count):
    """Each face has a distinct gray level and error, so a wrong pairing changes the sum."""
    target, errors = torch.zeros(2, 3, 20, 80), [0.01 * (face + 1) for face in range(count)]
    output = torch.full_like(target, 9.0)  # wrong everywhere but on the faces
    for face, error in enumerate(errors):
        region = np.s_[1, :, 2:8, 10 * face + 2 : 10 * face + 8]
        target[region], output[region] = face / 7, face / 7 + error
    crops = losses.find_face_crops([build_crowd(0), build_crowd(count)], max_crops_per_image=8)
    loss = losses.face_loss(lambda x: [x * gain for gain in (1, 2, 3, 4, 5)], output, target, crops, 16)
    # Appendix A.2, for sizes 112, 56, 28, 7 and 1.
    per_error = 0.25 * 0.02 * 1 + 0.25 * 0.2 * 2 + 0.25 * 0.1 * 3 + 0.25 * 0.01 * 4 + 0.1 * 5
    assert loss.item() == pytest.approx(per_error * sum(errors) / 2, rel=1e-4)


@pytest.mark.parametrize("count", COUNTS)
def test_equation_3_sums_over_instances_and_has_gradients_only_there(count):
    """The squared distance of two unit vectors is 2 - 2 cos(angle)."""
    target, output = torch.zeros(1, 3, 20, 80), torch.ones(1, 3, 20, 80)
    target[:, 0], angles = 3, [0.2 * (instance + 1) for instance in range(count)]
    for instance, angle in enumerate(angles):
        output[0, :, :, 10 * instance : 10 * instance + 10] = torch.tensor([math.cos(angle), math.sin(angle), 0])[
            :, None, None
        ]
    output.requires_grad_()
    loss = losses.object_loss(
        lambda x: [x, 5 * x], output, target, losses.find_object_crops([build_crowd(count)], 8), 16
    )
    assert loss.item() == pytest.approx(2 * sum(2 - 2 * math.cos(angle) for angle in angles), rel=1e-4)
    (loss + 0 * output.sum()).backward()
    assert (output.grad.abs().sum((0, 1, 2)) > 0).tolist() == [True] * 10 * count + [False] * (80 - 10 * count)


def test_only_the_k_largest_faces_count():
    layers = build_crowd(7)
    layers.human[2:12, 52:58] = 13
    assert losses.find_face_crops([layers], 1) == [losses.CropBox(0, 2, 12, 52, 58)]
    assert len(losses.find_face_crops([layers], 4)) == 4


def test_the_perceptual_loss_of_opposite_features():
    images = torch.ones(3, 3, 8, 8)
    assert losses.perceptual_loss(lambda x: [x], -images, images, 8).item() == pytest.approx(4)


def test_pixel_and_hinge_losses_match_computed_values():
    target = torch.arange(6.0).view(1, 3, 1, 2)
    output = (target + torch.tensor([1.0, -3.0])).contiguous(memory_format=torch.channels_last)
    assert losses.pixel_loss(output, target, 0.5).item() == 2 + 0.5 * 5
    assert losses.hinge_loss(torch.tensor([2.0, 0.5]), torch.tensor([-3.0, 1.0])).item() == (0.25 + 1) / 2


def test_the_adversarial_weight_ramps_up_and_is_capped():
    assert [losses.compute_adversarial_ramp(progress, 0.2, 0.4) for progress in (0, 0.2, 0.4, 1)] == pytest.approx(
        [0, 0, 0.5, 1]
    )
    layer = torch.ones(1, requires_grad=True)
    assert losses.compute_adaptive_weight(2 * layer, 8 * layer, layer).item() == pytest.approx(0.25)
    assert losses.compute_adaptive_weight(2 * layer, 1e-9 * layer, layer).item() == 1


def test_the_sequence_loss_covers_scene_tokens_and_skips_padding():
    logits = [torch.zeros(1, 2, vocab) for vocab in (3, 5, 11)]
    logits[0][0, 1, 2] = 50  # a padded position, which would be very wrong if it counted
    tokens = [torch.tensor([[1, 0]]), torch.tensor([[0, 4]]), torch.tensor([[0, 9]])]
    expected = (math.log(3) + 3 * math.log(5) + 7 * math.log(11)) / 11
    assert compute_sequence_loss(logits, tokens, (1, 3, 7)).total.item() == pytest.approx(expected)


def test_text_dropout_applies_to_whole_samples():
    token_counts = drop_text(torch.ones(4000, 3, dtype=torch.long), 0.2, np.random.default_rng(0)).sum(1)
    assert set(token_counts.tolist()) == {0, 3}
    assert (token_counts == 0).float().mean().item() == pytest.approx(0.2, abs=0.02)


def test_a_face_network_from_a_weights_file_has_the_papers_five_sizes(tmp_path):
    original = timm.create_model("resnet18").eval()
    save_file(original.state_dict(), tmp_path / "face.safetensors")
    config = FeatureLossConfig(network="resnet18", weights=str(tmp_path / "face.safetensors"), size=224)
    network = PerceptualFeatureExtractor(config, face=True)
    images = torch.rand(1, 3, 224, 224)
    features = network(2 * images - 1)
    assert [feature.shape[-1] for feature in features] == [112, 56, 28, 7, 1]
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    torch.testing.assert_close(features[3], original.forward_features((images - mean) / std), atol=1e-4, rtol=1e-4)


def test_a_missing_weights_file_is_named():
    with pytest.raises(ScenewrightError, match=r"nowhere\.safetensors"):
        PerceptualFeatureExtractor(FeatureLossConfig(network="resnet18", weights="nowhere.safetensors", size=64))
