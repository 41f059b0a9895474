"""The stage that trains the layout model. It needs no images."""

import textwrap

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw

from scenewright.data.dataset import Dataset, SampleMetadata
from scenewright.data.sketch_augmentation import sample_rough_mask
from scenewright.io.image_grid import PREVIEW_COUNT, make_image_grid
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.models.storybook.boxes.grid_boxes import compute_grid_boxes
from scenewright.models.storybook.components import get_layout_model
from scenewright.models.storybook.layout_model import BOX_FIELDS, MAX_INSTANCES, LayoutSequence
from scenewright.models.storybook.layout_sampler import LayoutSampler
from scenewright.scene.attributes import MIRRORED_ATTRIBUTE
from scenewright.scene.instance_geometry import SHAPE_MASK_SIZE, InstanceGeometry, encode_shape_mask
from scenewright.scene.layers import resize_nearest
from scenewright.training.recipe import StageConfig
from scenewright.training.trainer import LossOutput

INSTANCE_DROPOUT_PROB = 0.08  # omit one instance, as when a prompt names more than the sketch contains
ROUGH_MASK_PROB, OCCLUSION_PROB = 0.55, 0.15
MASK_SWAP_PROB = 0.25  # so that a prompt can turn a horse's shape mask into a lion
MASK_EXTENT = 1.25  # relative to half the instance's side, which leaves a margin for a rough mask
LEFT_TOKEN_WEIGHT = 3  # in the loss: few captions give a horizontal position, so it is learned slowly
BUCKET_COUNT = 3  # a batch is split by sequence length, to reduce padding
IGNORE_INDEX = -1
PREVIEW_CELL_SIZE = 16

Example = tuple[LayoutSequence, int]  # a sequence, and the index of its first target token


class LayoutModelTask:
    def __init__(self, components: MakeASceneComponents, stage: StageConfig, data: Dataset) -> None:
        self.model = get_layout_model(components)
        self.components, self.stage, self.data = components, stage, data

    def load_batch(self, data: Dataset, rng: np.random.Generator) -> list[Example]:
        batch = [*map(data.get_metadata, rng.integers(len(data), size=self.stage.micro_batch_size).tolist())]
        others = [instance for metadata in batch for instance in metadata.instances]
        return [self._build_example(metadata, others, rng) for metadata in batch]

    def compute_loss(self, batch: list[Example], rng: np.random.Generator, progress: float) -> LossOutput:
        examples = sorted(batch, key=lambda pair: len(pair[0].tokens))
        size = -(-len(examples) // BUCKET_COUNT)
        sums = [self._compute_loss_sum(examples[start : start + size]) for start in range(0, len(examples), size)]
        target_count = sum(len(sequence.tokens) - start for sequence, start in examples)
        return LossOutput(torch.stack(sums).sum() / target_count, {})

    def _build_example(
        self, metadata: SampleMetadata, others: list[InstanceGeometry], rng: np.random.Generator
    ) -> Example:
        components, vocabulary = self.components, self.model.vocabulary
        grid = components.config.architecture.find_nearest_grid(*metadata.size)
        boxes = compute_grid_boxes(components.config, dict(enumerate(metadata.instances)), metadata.size, grid)
        indices = rng.permutation([*boxes])[:MAX_INSTANCES].tolist()
        caption = metadata.captions[rng.integers(len(metadata.captions))]
        text = components.text_encoder.encode(caption).tolist()
        is_dropped = len(indices) > 1 and rng.random() < INSTANCE_DROPOUT_PROB
        start = len(vocabulary.encode_prefix(text, grid).tokens)
        start += is_dropped * (1 + len(BOX_FIELDS) * (len(indices) - 1))
        masks = [_augment_shape_mask(metadata.instances[index], others, rng) for index in indices[is_dropped:]]
        return vocabulary.encode_layout(text, grid, [boxes[index] for index in indices[is_dropped:]], masks), start

    def _compute_loss_sum(self, examples: list[Example]) -> torch.Tensor:
        logits, vocabulary = self.model([sequence for sequence, _ in examples]), self.model.vocabulary
        targets = np.full(logits.shape[:2], IGNORE_INDEX)
        for row, (sequence, start) in enumerate(examples):
            ids = np.array(sequence.tokens[start:]) - vocabulary.end_token
            targets[row, start - 1 : len(sequence.tokens) - 1] = ids
        expected = torch.from_numpy(targets).to(logits.device)
        weights = torch.ones(vocabulary.size, device=logits.device)
        weights[vocabulary.ranges["left"]] = LEFT_TOKEN_WEIGHT
        weights = weights[vocabulary.end_token :]
        return F.cross_entropy(logits.float().mT, expected, weights, ignore_index=IGNORE_INDEX, reduction="sum")

    def render_preview(self) -> Image.Image:
        """Render the layouts that are sampled for a few captions."""
        architecture, columns, rng = self.components.config.architecture, [], np.random.default_rng(0)
        for metadata in map(self.data.get_metadata, range(min(PREVIEW_COUNT, len(self.data)))):
            grid = architecture.find_nearest_grid(*metadata.size)
            text = self.components.text_encoder.encode(metadata.captions[0]).tolist()
            sampler = LayoutSampler(self.model, text, grid, architecture.sampling.scene_temperature)
            boxes = sampler.sample_attributes(sampler.sample_boxes([], np.ones(grid, bool), rng), rng)
            image = Image.new("RGB", (grid[1] * PREVIEW_CELL_SIZE, grid[0] * PREVIEW_CELL_SIZE), "ivory")
            draw = ImageDraw.Draw(image)
            for label, size, left, top, attributes in boxes:
                entry = self.components.classes[label]
                box = [side * PREVIEW_CELL_SIZE for side in (left, top, left + size, top + size)]
                draw.rectangle(box, outline=entry.rgb, width=2)
                draw.text((box[0] + 3, box[1] + 2), "\n".join([entry.name, *attributes.values()]), "black")
            draw.text((2, 0), "\n".join(textwrap.wrap(metadata.captions[0], image.width // 6)), "black")
            columns.append([image])
        return make_image_grid(columns)


def _augment_shape_mask(instance: InstanceGeometry, others: list[InstanceGeometry], rng: np.random.Generator) -> bytes:
    """Simulate a user's shape mask: the instance's own, a rough one, or that of another instance of its class."""
    if rng.random() < MASK_SWAP_PROB:
        key = instance.label, MIRRORED_ATTRIBUTE in instance.attributes.items()
        candidates = [other for other in others if (other.label, MIRRORED_ATTRIBUTE in other.attributes.items()) == key]
        instance = candidates[rng.integers(len(candidates))]
    cells = np.frombuffer(instance.shape_mask, np.uint8).reshape(SHAPE_MASK_SIZE, SHAPE_MASK_SIZE) / 255
    coordinates = np.linspace(-MASK_EXTENT, MASK_EXTENT, 2 * SHAPE_MASK_SIZE)
    if rng.random() < ROUGH_MASK_PROB:
        mask = sample_rough_mask(cells, coordinates[:, None], coordinates[None], rng)
    else:
        shape = len(coordinates), len(coordinates)
        mask = resize_nearest(cells, *shape) > rng.uniform(0.2, 0.8, shape)
    if rng.random() < OCCLUSION_PROB:
        y, x = rng.uniform(0.3, 1.3), rng.uniform(-1.3, 1.3)
        mask &= np.hypot(coordinates[:, None] - y, coordinates - x) > rng.uniform(0.3, 0.8)
    return encode_shape_mask(mask)
