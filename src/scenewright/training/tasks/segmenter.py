"""The stage that trains a model's own segmenter, for `scene extract`."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageFilter
from torch import Tensor

from scenewright.data.dataset import Dataset, Sample
from scenewright.data.transforms import load_preview_samples, sample_augmented, sample_crop_corner
from scenewright.io.image_grid import make_image_grid
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.models.make_a_scene.panoptic_postprocessing import postprocess_panoptic
from scenewright.networks.preprocessing import images_to_tensor, stack_images
from scenewright.networks.segmenter import BOX_SIDE_COUNT, OUTPUT_CELL_SIZE, AttributeVocabulary, SegmenterOutput
from scenewright.scene.layers import Array
from scenewright.scene.scene import Scene
from scenewright.training.recipe import SegmenterStageConfig
from scenewright.training.trainer import LossOutput

IGNORE_INDEX = -1
THING_WEIGHT = 3.0  # things cover few pixels, but cause most errors
BOX_WEIGHT = 4.0
UNALIGNED_CROP_PROB = 0.25  # instances in external images are not aligned with the token grid
BLUR_PROB = 0.3  # simulates resizing or compression


def build_segmenter_targets(
    sample: Sample, grid: tuple[int, int], labels: Sequence[int], vocabulary: AttributeVocabulary
) -> Array:
    """Return [C, 4h, 4w] int16: each pixel's label channel, thing flag, four box offsets and attribute values."""
    layers = sample.layers.resize(grid[1] * OUTPUT_CELL_SIZE, grid[0] * OUTPUT_CELL_SIZE)
    channels = np.full(max(*labels, layers.labels.max()) + 2, IGNORE_INDEX)
    channels[list(labels)] = range(len(labels))
    ids, offsets = layers.instances, np.zeros((BOX_SIDE_COUNT, *layers.labels.shape), int)
    for _, _, (rows, columns), mask in layers.list_instances():
        y, x = np.nonzero(mask)
        offsets[:, rows.start + y, columns.start + x] = y, x, mask.shape[0] - 1 - y, mask.shape[1] - 1 - x
    values = np.zeros((len(vocabulary), ids.max() + 1), int)
    for instance_id, attributes in {0: sample.image_attributes, **sample.attributes}.items():
        for row, (name, known_values) in enumerate(vocabulary.items()):
            if instance_id <= ids.max() and attributes.get(name) in known_values:
                values[row, instance_id] = 1 + known_values.index(attributes[name])
    return np.concatenate([[channels[layers.labels], ids > 0], offsets, values[:, ids]]).astype(np.int16)


def compute_segmenter_loss(logits: SegmenterOutput, targets: Tensor) -> LossOutput:
    """`targets` is a batch of `build_segmenter_targets`. Stuff rarely has attributes, so it has a low weight there."""
    labels, is_thing, *rest = targets.long().unbind(1)
    offsets, attributes = torch.stack(rest[:BOX_SIDE_COUNT], 1) + 0.5, rest[BOX_SIDE_COUNT:]  # from the pixel center
    intersection = _compute_area(logits.box_offsets.minimum(offsets))
    iou = intersection / (_compute_area(logits.box_offsets) + _compute_area(offsets) - intersection)
    errors = F.cross_entropy(logits.labels.float(), labels, ignore_index=IGNORE_INDEX, reduction="none")
    terms = {"labels": (errors * (1 + (THING_WEIGHT - 1) * is_thing)).mean()}
    terms["boxes"] = BOX_WEIGHT * (-iou.log() * is_thing).mean()
    if attributes:
        pairs = zip(logits.attributes, attributes, strict=True)
        errors = torch.stack([F.cross_entropy(a.float(), b[:, ::2, ::2], reduction="none") for a, b in pairs]).sum(0)
        terms["traits"] = (errors * (0.1 + is_thing[:, ::2, ::2])).mean()
    return LossOutput(torch.stack([*terms.values()]).sum(), terms)


def _compute_area(offsets: Tensor) -> Tensor:
    return (offsets[:, 0] + offsets[:, 2]) * (offsets[:, 1] + offsets[:, 3])


class SegmenterTask:
    def __init__(self, components: MakeASceneComponents, stage: SegmenterStageConfig, data: Dataset) -> None:
        assert components.segmenter
        self.model = components.segmenter
        self.components, self.stage, self.data = components, stage, data

    def load_batch(self, data: Dataset, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        config, crop = self.components.config, self.stage.crop
        crops = [self._sample_crop(data, rng) for _ in range(self.stage.micro_batch_size)]
        labels, vocabulary = config.labels, config.attribute_vocabulary
        targets = np.stack([build_segmenter_targets(sample, (crop, crop), labels, vocabulary) for sample in crops])
        return stack_images([sample.image for sample in crops]), torch.from_numpy(targets)

    def compute_loss(self, batch: tuple[Tensor, Tensor], rng: np.random.Generator, progress: float) -> LossOutput:
        device = self.components.device
        return compute_segmenter_loss(self.model(images_to_tensor(batch[0], device)), batch[1].to(device))

    def _sample_crop(self, data: Dataset, rng: np.random.Generator) -> Sample:
        architecture = self.components.config.architecture
        stride = architecture.image_tokenizer.backbone.stride
        sample, side = sample_augmented(data, architecture, rng, self.stage.augment), self.stage.crop * stride
        corner = np.array(sample_crop_corner(sample.layers, side, stride, rng.random() < 0.8, rng))
        if rng.random() < UNALIGNED_CROP_PROB:
            corner = np.minimum(corner + rng.integers(stride, size=2), np.array(sample.layers.labels.shape) - side)
        crop = sample.crop(int(corner[1]), int(corner[0]), side, side)
        if rng.random() < BLUR_PROB:
            return crop._replace(image=crop.image.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.4))))
        return crop

    def render_preview(self) -> Image.Image:
        config, classes, columns = self.components.config, self.components.classes, []
        for sample in load_preview_samples(self.data, config.architecture):
            logits = self.model(images_to_tensor([sample.image], self.components.device))
            size, labels, vocabulary = sample.image.size, config.labels, config.attribute_vocabulary
            prediction = postprocess_panoptic(logits, size, labels, vocabulary, classes)
            columns.append([sample.image, Scene(prediction.layers, classes).image])
        return make_image_grid(columns)
