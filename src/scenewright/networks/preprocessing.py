"""Converts images and scenes to network inputs. Scenes stay integer maps until they reach the device."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from scenewright.networks.config import GridShape, MakeASceneConfig
from scenewright.networks.transfer import copy_to_device
from scenewright.scene.classes import FACE_PARTS, HUMAN_PARTS, IGNORE_LABEL
from scenewright.scene.layers import Array, SegmentationMaps


def stack_images(images: Sequence[Image.Image]) -> Tensor:
    """Stack RGB images of one size as [B, H, W, 3] bytes."""
    return torch.from_numpy(np.stack([np.asarray(image) for image in images]))


def images_to_tensor(images: Sequence[Image.Image] | Tensor, device: torch.device) -> Tensor:
    """Convert RGB images of one size, or the output of `stack_images`, to [B, 3, H, W] in [-1, 1]."""
    pixels = images if isinstance(images, Tensor) else stack_images(images)
    return copy_to_device(pixels, device).float().div_(127.5).sub_(1).permute(0, 3, 1, 2)


def tensor_to_images(batch: Tensor) -> list[Image.Image]:
    """The inverse of `images_to_tensor`."""
    pixels = ((batch.float() + 1) * 127.5).round().clamp(0, 255).byte()
    return [Image.fromarray(image) for image in pixels.permute(0, 2, 3, 1).cpu().numpy()]


def build_scene_map(layers: SegmentationMaps, config: MakeASceneConfig) -> Array:
    """[H, W, 4] int16: which channel each pixel sets for its class, human part, face part and edge; -1 for none."""
    count = len(config.labels)
    human = np.where(layers.labels == IGNORE_LABEL, -1, layers.human.astype(int) + count)
    face = np.where(layers.face > 0, layers.face.astype(int) + count + len(HUMAN_PARTS) - 1, -1)
    edge = np.where(layers.edges(), config.scene_channels - 1, -1)
    return np.stack([_map_labels_to_channels(layers.labels, config), human, face, edge], axis=-1).astype(np.int16)


def build_class_cells(layers: SegmentationMaps, config: MakeASceneConfig, grid: GridShape, side: int) -> Array:
    """Return [h, w, side, side] int16: the class channels under each token, 1-based with 0 for none."""
    classes = _map_labels_to_channels(layers.resize(grid[1] * side, grid[0] * side).labels, config) + 1
    return classes.reshape(grid[0], side, grid[1], side).swapaxes(1, 2).copy()


def _map_labels_to_channels(labels: Array, config: MakeASceneConfig) -> Array:
    channels = np.full(max(*config.labels, int(labels.max())) + 2, -1, np.int16)
    channels[list(config.labels)] = range(len(config.labels))
    return channels[labels]


def one_hot_encode_scene(maps: Tensor, count: int) -> Tensor:
    """[B, H, W, 4] integer maps as the paper's [B, m, H, W] channels of 0 and 1."""
    channels = torch.zeros(*maps.shape[:-1], count, device=maps.device)
    return channels.scatter_add_(-1, maps.long().clamp(min=0), (maps >= 0).float()).permute(0, 3, 1, 2)


def get_face_channels(count: int) -> slice:
    """Return the face parts' slice of a scene's `count` channels, which precedes the edge map."""
    return slice(count - 1 - len(FACE_PARTS), count - 1)
