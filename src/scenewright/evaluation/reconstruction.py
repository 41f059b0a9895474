"""Reconstruction metrics of the two tokenizers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from scenewright.data.dataset import Sample
from scenewright.evaluation.instance_metrics import MeanIoU
from scenewright.io.report import Metric
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.networks import preprocessing
from scenewright.networks.preprocessing import build_scene_map, images_to_tensor, one_hot_encode_scene, tensor_to_images
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.classes import HUMAN_PARTS
from scenewright.training.losses import CropBox, FeatureFn, find_face_crops, find_object_crops, object_loss

MAX_CROPS_PER_IMAGE = 4
CROP_SIDE = 64
MAX_PERCEPTUAL_IMAGES = 48  # VGG costs far more than the other metrics


@torch.no_grad()
def compute_image_metrics(
    components: MakeASceneComponents, samples: Iterable[Sample], vgg: FeatureFn | None
) -> Iterator[Metric]:
    errors: dict[str, list[Tensor]] = defaultdict(list)  # sums of squares, and counts
    distances: dict[str, list[float]] = defaultdict(list)
    tokens = []

    def decode(vectors: Tensor, conditioning: Tensor) -> Tensor:
        """Round to 8 bits, as in a saved image."""
        images = tensor_to_images(components.decode_latents(vectors, conditioning)[0])
        return images_to_tensor(images, components.device)

    for index, sample in enumerate(samples):
        target, layers = images_to_tensor([sample.image], components.device), sample.layers
        tokens.append(components.image_tokenizer.encode(target))
        vectors, grid = components.image_tokenizer.quantiser.lookup(tokens[-1]), tokens[-1].shape[1:]
        scene = CanvasScene(layers, sample.attributes)
        cells = components.build_decoder_conditioning(scene, (grid[0], grid[1]), sample.amodal_instances)
        conditioning = torch.from_numpy(cells)[None].to(components.device)
        output = decode(vectors, conditioning)
        squared_errors = (output - target).square().mean(1)[0].cpu()
        if components.decoder_conditioner:
            squared_error = (decode(vectors, torch.zeros_like(conditioning)) - target).square().sum().item()
            errors["tokens alone"].append(torch.tensor([squared_error, target.numel()]))
        faces = (layers.face > 0) | (layers.human == HUMAN_PARTS.index("face"))
        for name, mask, crops, side in (
            ("overall", np.ones_like(faces), [CropBox(0, 0, len(faces), 0, faces.shape[1])], min(faces.shape)),
            ("things", layers.instances > 0, find_object_crops([layers], MAX_CROPS_PER_IMAGE), CROP_SIDE),
            ("faces", faces, find_face_crops([layers], MAX_CROPS_PER_IMAGE), CROP_SIDE),
        ):
            if mask.any():
                errors[name].append(torch.tensor([squared_errors.numpy()[mask].sum(), mask.sum()]))
            if vgg and crops and index < MAX_PERCEPTUAL_IMAGES:
                distances[name].append(object_loss(vgg, output, target, crops, side).item() / len(crops))
    for name, sums in errors.items():
        total, count = torch.stack(sums).sum(0).tolist()
        psnr = float(10 * np.log10(4 * count / max(total, 1e-12)))
        yield Metric(f"psnr_{name.split()[0]}", f"PSNR, {name}", psnr, "dB", len(sums))
    for name, values in distances.items():
        yield Metric(f"perceptual_{name}", f"Perceptual distance, {name}", float(np.mean(values)), "", len(values))
    yield _compute_code_usage("image", tokens, components.config.architecture.image_tokenizer.quantizer.size)


@torch.no_grad()
def compute_scene_metrics(components: MakeASceneComponents, samples: Iterable[Sample]) -> Iterator[Metric]:
    config, architecture, tokens = components.config, components.config.architecture, []
    count = len(config.labels)
    groups = {
        "panoptic": slice(count),
        "human": slice(count, count + len(HUMAN_PARTS)),
        "face": preprocessing.get_face_channels(config.scene_channels),
        "edge": slice(-1, None),
    }
    ious = {name: MeanIoU() for name in groups}
    for sample in samples:
        size = architecture.get_scene_map_size(architecture.find_nearest_grid(*sample.image.size))
        maps = torch.from_numpy(build_scene_map(sample.layers.resize(*size), config))[None]
        target = one_hot_encode_scene(maps.to(components.device), config.scene_channels)
        tokens.append(components.scene_tokenizer.encode(target))
        logits = components.scene_tokenizer.decode(tokens[-1])
        for name, channels in groups.items():
            max_logit, predicted = logits[0, channels].cpu().max(0)
            present, expected = target[0, channels].cpu().max(0)
            if name in ("face", "edge"):  # most pixels have no label in these layers, which becomes label 0
                predicted, expected = (predicted + 1) * (max_logit > 0), (expected + 1) * (present > 0)
                present = present + 1
            ious[name].add(predicted.numpy(), torch.where(present > 0, expected, -1).numpy())
    for name, iou in ious.items():
        if (value := iou.compute_mean(min_label=name != "panoptic")) is not None:
            yield Metric(f"iou_{name}", f"VQ-SEG IoU, {name}", value, "%", len(tokens))
    yield _compute_code_usage("scene", tokens, architecture.scene_tokenizer.quantizer.size)


def _compute_code_usage(name: str, tokens: list[Tensor], size: int) -> Metric:
    used = torch.cat([batch.flatten() for batch in tokens]).unique()
    return Metric(f"{name}_codes", f"Share of {name} codes in use", len(used) / size, "%", len(tokens))
