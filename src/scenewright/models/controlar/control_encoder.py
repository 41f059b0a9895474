"""Converts a scene to DINOv2 features, as in ControlAR's training."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import Dinov2Config, Dinov2Model

from scenewright.models.controlar.convert_weights import HEAD_DIM
from scenewright.networks.config import GridShape
from scenewright.networks.pretrained import build_pretrained_network
from scenewright.scene.classes import ClassList
from scenewright.scene.layers import Array, SegmentationMaps


def build_dino(weights: Mapping[str, Tensor]) -> Any:
    width, _, patch, _ = weights["embeddings.patch_embeddings.projection.weight"].shape
    config = Dinov2Config(
        hidden_size=width,
        num_hidden_layers=sum(key.endswith("norm1.weight") for key in weights),
        num_attention_heads=width // HEAD_DIM,
        patch_size=patch,
        image_size=patch * round((weights["embeddings.position_embeddings"].shape[1] - 1) ** 0.5),
    )
    return build_pretrained_network(Dinov2Model, config, weights)


def render_color_map(layers: SegmentationMaps, classes: ClassList) -> Array:
    """Return [H, W, 3] uint8 with one flat color per class, black if unlabeled. Shades could match another class."""
    return np.array([*(entry.rgb for entry in classes.entries), (0, 0, 0)], np.uint8)[layers.labels]


def compute_control_features(dino: Any, color_map: Array, grid: GridShape) -> Tensor:
    """Return [h * w, D], one patch per token. As in ControlAR, the input is in [-1, 1], not ImageNet-normalized."""
    pixels = torch.from_numpy(color_map).to(dino.device).permute(2, 0, 1)[None] / 127.5 - 1
    size = [side * dino.config.patch_size for side in grid]
    return dino(F.interpolate(pixels, size, mode="nearest")).last_hidden_state[0, 1:]
