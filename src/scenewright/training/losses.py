"""The paper's losses for its two tokenizers (sections 3.3 to 3.5)."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from scenewright.networks.preprocessing import get_face_channels
from scenewright.scene.classes import HUMAN_PARTS
from scenewright.scene.layers import SegmentationMaps

FACE_PART_WEIGHT = 20.0  # equation 4
# Appendix A.2, here from the largest activation (112 x 112) to the smallest (1 x 1).
FACE_LAYER_WEIGHTS = (0.005, 0.05, 0.025, 0.0025, 0.1)
MIN_CROP_SIZE = 4  # pixels
MAX_ADAPTIVE_WEIGHT = 1.0
CHECKERBOARD_WINDOW_SIZE = 16
COLOR_POOL_SIZE = 8  # pixels
GREEN_WEIGHT = 3.0  # relative to orange against blue
GREEN_LATENT_SCALE = 3.5  # greenness has a standard deviation of about 0.12 in outdoor photos
MAX_TRANSLATION = 7  # pixels: half a patch of DINOv2

FeatureFn = Callable[[Tensor], Sequence[Tensor]]


class CropBox(NamedTuple):
    """A box of pixels in one image of a batch."""

    image_index: int
    top: int
    bottom: int
    left: int
    right: int


def weighted_bce(logits: Tensor, scene: Tensor) -> Tensor:
    """Equation 2, for [B, m, H, W] channels. The weight multiplies both terms of a face part's cross-entropy."""
    alpha = logits.new_ones(scene.shape[1], dtype=torch.float32)
    alpha[get_face_channels(len(alpha))] = FACE_PART_WEIGHT
    return F.binary_cross_entropy_with_logits(logits.float(), scene, weight=alpha[:, None, None])


def find_face_crops(scenes: Sequence[SegmentationMaps], max_crops_per_image: int) -> list[CropBox]:
    """Return the boxes of the `max_crops_per_image` largest faces of each image, from the human and face layers."""
    faces = [scene.erase((scene.face <= 0) & (scene.human != HUMAN_PARTS.index("face"))) for scene in scenes]
    return find_object_crops(faces, max_crops_per_image)


def find_object_crops(scenes: Sequence[SegmentationMaps], max_crops_per_image: int) -> list[CropBox]:
    """Return the boxes of the `max_crops_per_image` largest instances of each image."""
    crops = []
    for index, scene in enumerate(scenes):
        instances = [instance for instance in scene.list_instances() if min(instance.mask.shape) >= MIN_CROP_SIZE]
        for *_, (rows, columns), _ in sorted(instances, key=lambda x: -x.mask.size)[:max_crops_per_image]:
            crops.append(CropBox(index, rows.start, rows.stop, columns.start, columns.stop))
    return crops


def _extract_crops(images: Tensor, crops: Sequence[CropBox], size: int) -> Tensor:
    """Return [len(crops), 3, size, size]."""
    regions = (images[crop.image_index, None, :, crop.top : crop.bottom, crop.left : crop.right] for crop in crops)
    return torch.cat([F.interpolate(x.float(), (size, size), mode="bilinear", antialias=True) for x in regions])


def _compute_feature_pairs(
    network: FeatureFn, output: Tensor, target: Tensor, crops: Sequence[CropBox], size: int
) -> list[tuple[Tensor, Tensor]]:
    """Return each layer's activations for the same crops of `output` and `target`."""
    if not crops:
        return []
    with torch.no_grad():
        targets = network(_extract_crops(target, crops, size))
    return [(a.float(), b.float()) for a, b in zip(network(_extract_crops(output, crops, size)), targets, strict=True)]


def face_loss(network: FeatureFn, output: Tensor, target: Tensor, crops: Sequence[CropBox], size: int) -> Tensor:
    """Equation 1, averaged over the images of the batch. The norm is the mean absolute difference."""
    layers = zip(FACE_LAYER_WEIGHTS, _compute_feature_pairs(network, output, target, crops, size), strict=False)
    terms = (alpha * (a - b).abs().mean() * len(crops) for alpha, (a, b) in layers)
    return sum(terms, output.new_zeros(())) / len(output)


def object_loss(
    network: FeatureFn,
    output: Tensor,
    target: Tensor,
    crops: Sequence[CropBox],
    size: int,
    channel_weights: Iterable[Tensor] = (),
) -> Tensor:
    """Equation 3, averaged over the images of the batch.

    The norm is LPIPS's: the squared difference of unit feature vectors, summed over channels with each layer's
    [C, 1, 1] `channel_weights` (1 by default), and averaged over positions.
    """
    weights = chain(channel_weights, repeat(output.new_ones(())))
    pairs = zip(_compute_feature_pairs(network, output, target, crops, size), weights, strict=False)
    distances = (
        ((_normalize_channels(a) - _normalize_channels(b)).square() * weight).sum(1).mean() for (a, b), weight in pairs
    )
    terms = (distance * len(crops) for distance in distances)
    return sum(terms, output.new_zeros(())) / len(output)


def _normalize_channels(features: Tensor) -> Tensor:
    return features * (features.square().sum(1, keepdim=True) + 1e-10).rsqrt()


def perceptual_loss(
    network: FeatureFn, output: Tensor, target: Tensor, size: int, channel_weights: Iterable[Tensor] = ()
) -> Tensor:
    """VQGAN's perceptual loss: equation 3 with the whole image as the only object."""
    crops = [CropBox(index, 0, output.shape[2], 0, output.shape[3]) for index in range(len(output))]
    return object_loss(network, output, target, crops, size, channel_weights)


def augment_discriminator_inputs(real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
    """Apply the same differentiable color jitter and translation to two [B, 3, H, W] batches (Zhao et al., 2020).

    The translation keeps the decoder from adapting to the patch grid of a vision transformer.
    """
    brightness, saturation, contrast = (torch.rand(3, len(real), 1, 1, 1) - 0.5).to(real.device)
    down, right = torch.randint(-MAX_TRANSLATION, MAX_TRANSLATION + 1, (2,)).tolist()

    def augment(images: Tensor) -> Tensor:
        gray = images.mean(1, keepdim=True)
        jittered = (gray + (images - gray) * (1 + saturation)) * (1 + 0.5 * contrast) + 0.4 * brightness
        return translate_images(jittered, down, right)

    return augment(real), augment(fake.float())


def translate_images(images: Tensor, down: int, right: int) -> Tensor:
    """Shift [B, C, H, W] by a signed number of pixels along each axis, and fill the gap by reflection."""
    return F.pad(images, (right, -right, down, -down), "reflect")


def pixel_loss(output: Tensor, target: Tensor, mse_weight: float, pool_size: int = 1) -> Tensor:
    if pool_size > 1:
        output, target = F.avg_pool2d(output.float(), pool_size), F.avg_pool2d(target, pool_size)
    errors = compute_pixel_errors(output, target)
    return errors.abs().mean() + mse_weight * errors.square().mean()


def compute_checkerboard_loss(output: Tensor, target: Tensor) -> Tensor:
    """The amplitude of any error that repeats every two pixels, as a sub-pixel head can produce.

    A pooled pixel loss does not detect such a pattern. Texture has no fixed phase, so it cancels within each window.
    """
    phases = F.avg_pool2d(F.pixel_unshuffle(output.float() - target, 2), CHECKERBOARD_WINDOW_SIZE // 2)
    phases = phases.unflatten(1, (-1, 4))
    return (phases - phases.mean(2, keepdim=True)).abs().mean()


def edge_loss(output: Tensor, target: Tensor) -> Tensor:
    """The L1 distance between the differences of adjacent pixels, which penalizes blurred edges and noise."""
    errors = output.float() - target
    return errors.diff(dim=-1).abs().mean() + errors.diff(dim=-2).abs().mean()


def color_loss(output: Tensor, target: Tensor) -> Tensor:
    """The mean absolute error of the two opponent color channels, at a low resolution.

    Green against magenta has little variance in photos, so a pixel loss learns it last, and a discriminator shifts it.
    """
    red, green, blue = F.avg_pool2d(output.float() - target, COLOR_POOL_SIZE).unbind(1)
    return (GREEN_WEIGHT * (green - (red + blue) / 2).abs() + (red - blue).abs() / 2).mean()


def green_latent_loss(latents: Tensor, images: Tensor) -> Tensor:
    """Pull the last channel of [B, h, w, C] scalar-quantized `latents` towards the greenness of each token's patch.

    Left alone, every channel encodes brightness or orange, and no reconstruction loss leaves that local optimum.
    """
    red, green, blue = F.adaptive_avg_pool2d(images, (latents.shape[1], latents.shape[2])).unbind(1)
    return F.mse_loss(latents[..., -1].float(), (GREEN_LATENT_SCALE * (green - (red + blue) / 2)).clamp(-1, 1))


def compute_pixel_errors(output: Tensor, target: Tensor) -> Tensor:
    """Return the flat differences of [B, 3, H, W] images in memory order, which is several times faster on a CPU."""
    return output.movedim(1, -1).flatten().float() - target.movedim(1, -1).flatten()


def hinge_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """The discriminator's loss in VQGAN."""
    return (F.relu(1 - real_logits).mean() + F.relu(1 + fake_logits).mean()) / 2


def compute_class_loss(logits: Tensor, class_fractions: Tensor) -> Tensor:
    """The cross-entropy of [B, K, h, w] `logits` against [B, 1 + K, H, W] fractions, whose first is unlabeled area."""
    targets = F.adaptive_avg_pool2d(class_fractions[:, 1:], (logits.shape[2], logits.shape[3]))
    return -(targets * logits.float().log_softmax(1)).sum(1).mean()


def compute_adversarial_ramp(progress: float, start: float, ramp: float) -> float:
    """Return a multiplier from 0 to 1, which phases in the adversarial loss."""
    return float(np.clip((progress - start) / ramp, 0, 1))


def linearize_loss(loss: Tensor, output: Tensor) -> Tensor:
    """Return a loss with the same value and the same gradient at `output`, whose backward pass skips all in between.

    `compute_adaptive_weight` differentiates each loss again, which would repeat a pass through a large network.
    """
    surrogate = (output.float() * torch.autograd.grad(loss, output)[0]).sum()
    return loss.detach() + (surrogate - surrogate.detach())


def compute_adaptive_weight(reconstruction: Tensor, adversarial: Tensor, reference: Tensor) -> Tensor:
    """VQGAN's lambda, which equalizes the norms of the two losses' gradients at `reference`, with a cap."""
    gradients = [torch.autograd.grad(loss, reference, retain_graph=True)[0] for loss in (reconstruction, adversarial)]
    return (gradients[0].norm() / (gradients[1].norm() + 1e-6)).clamp(max=MAX_ADAPTIVE_WEIGHT)
