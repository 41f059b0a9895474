"""Converts samples to tokens: first the work that needs no network, in a worker, and then the encoders."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scenewright.data.dataset import Dataset, Sample
from scenewright.data.sketch_augmentation import simulate_sketch, smooth_stuff
from scenewright.data.transforms import augment_photo, sample_index_by_class
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.networks.config import ArchitectureConfig, GridShape
from scenewright.networks.preprocessing import build_scene_map, images_to_tensor, one_hot_encode_scene, stack_images
from scenewright.networks.transfer import copy_to_device
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.layers import Array

CAPTIONS_PER_SAMPLE = 6  # a sample's captions are repeated or truncated to this count
EXACT_SCENE_INDEX, SKETCH_SCENE_INDEX = 0, 1
NEAREST_GRID_PROB = 0.4  # otherwise an augmented sample takes any of the grids


class TokenBatch(NamedTuple):
    """Samples on one grid. An axis of length 2 holds the exact scene and a simulated sketch of it.

    Without `use_instance_masks`, the exact map shows the stuff behind the instances. The field names are shard keys.
    """

    text: Tensor  # [B, CAPTIONS_PER_SAMPLE, text tokens]
    scene: Tensor  # [B, 2, scene tokens]
    image: Tensor  # [B, h, w]
    maps: Tensor  # [B, 2, H, W, 4]
    boxes: Tensor  # [B, h, w, ...]: instance cells of the exact scene


class PreparedBatch(NamedTuple):
    """A `TokenBatch` before VQ-SEG and VQ-IMG have encoded it."""

    text: Tensor
    scenes: Tensor  # [B, 2, H, W, 4]
    images: Tensor  # [B, H, W, 3] bytes
    maps: Tensor
    boxes: Tensor
    truncated_caption_count: int


def sample_grid(architecture: ArchitectureConfig, size: tuple[int, int], rng: np.random.Generator) -> GridShape:
    """Choose the grid for an augmented image of `size`, so that a dataset of one aspect ratio trains all grids."""
    if rng.random() < NEAREST_GRID_PROB:
        return architecture.find_nearest_grid(*size)
    return architecture.grids[rng.integers(len(architecture.grids))]


def prepare_batch(
    samples: Sequence[Sample],
    grid: GridShape,
    components: MakeASceneComponents,
    rng: np.random.Generator,
    augment: bool,
) -> PreparedBatch:
    """With `augment`, the captions are shuffled and the sketches smoothed."""
    config, architecture = components.config, components.config.architecture
    text, scenes, backgrounds, boxes, truncated_count = [], [], [], [], 0
    for sample in samples:
        captions = rng.permutation(sample.captions)[:CAPTIONS_PER_SAMPLE].tolist() if augment else sample.captions
        tokenized = [components.text_tokenizer.tokenize(caption, architecture.max_text_length) for caption in captions]
        truncated_count += sum(bool(caption.truncated_words) for caption in tokenized)
        text.append([tokenized[index % len(tokenized)].token_ids for index in range(CAPTIONS_PER_SAMPLE)])
        exact = sample.layers.resize(*architecture.get_scene_map_size(grid))
        # Most scenes from users have no human or face parts.
        full = exact if rng.random() < 0.5 else exact.remove_parts()
        sketch = simulate_sketch(smooth_stuff(exact, rng) if augment else exact, rng)
        scenes.append([build_scene_map(full, config), build_scene_map(sketch, config)])
        if not architecture.use_instance_masks:
            backgrounds.append(build_scene_map(exact.remove_instances(), config))
        scene = CanvasScene(sample.layers, sample.attributes)
        boxes.append(components.instance_conditioner.encode_instances(scene, grid, sample.amodal_instances))
    maps: Array = np.array(scenes)
    if backgrounds:
        maps[:, EXACT_SCENE_INDEX] = backgrounds
    if not architecture.spatial_conditioning:  # nothing reads the maps, which would be a hundred times the tokens' size
        maps = maps[:, :, :1, :1]
    scene_maps, feature_maps, box_cells = (torch.from_numpy(np.array(arrays)) for arrays in (scenes, maps, boxes))
    images = stack_images([sample.image for sample in samples])
    return PreparedBatch(torch.tensor(text).int(), scene_maps, images, feature_maps, box_cells, truncated_count)


@torch.no_grad()
def encode_batch(batch: PreparedBatch, components: MakeASceneComponents) -> TokenBatch:
    """The scene and image tokens stay on the device."""
    scenes = copy_to_device(batch.scenes, components.device)
    channels = one_hot_encode_scene(scenes.flatten(0, 1), components.config.scene_channels)
    scene = components.scene_tokenizer.encode(channels).view(len(batch.text), 2, -1)
    image = components.image_tokenizer.encode(images_to_tensor(batch.images, components.device))
    return TokenBatch(batch.text, scene.int(), image.int(), batch.maps, batch.boxes)


@dataclass(frozen=True)
class OnlineTokenDataset:
    """Augments new samples for every batch. The training step encodes them, which is affordable on a GPU."""

    data: Dataset
    components: MakeASceneComponents

    def sample_batch(self, count: int, rng: np.random.Generator, *, balance_classes: bool = False) -> PreparedBatch:
        """Classes are balanced by their presence, which the index holds. Their areas would need the decoded masks."""
        if balance_classes:
            indices = [sample_index_by_class(self.data, rng)[0] for _ in range(count)]
        else:
            indices = rng.integers(len(self.data), size=count).tolist()
        architecture, samples = self.components.config.architecture, [self.data[index] for index in indices]
        grid = sample_grid(architecture, samples[0].image.size, rng)
        samples = [augment_photo(sample, architecture.get_image_size(grid), rng) for sample in samples]
        return prepare_batch(samples, grid, self.components, rng, augment=True)
