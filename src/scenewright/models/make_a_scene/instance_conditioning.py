"""The extension point for conditioning on instances by more than their masks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from scenewright.models.registry import BOX_CONDITIONER, import_reference
from scenewright.networks.config import AspectRange, GridShape, MakeASceneConfig
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.instance_geometry import InstanceGeometry
from scenewright.scene.layers import Array

EMPTY_CELL_SHAPE = 2, 2  # as token caches store it


@dataclass(frozen=True)
class InstanceConditioner:
    """The paper's conditioning, which adds nothing: an instance is only a region of the scene."""

    config: MakeASceneConfig

    @property
    def min_extent(self) -> float:
        """The longer side, in pixels of the canvas, below which an instance may not be drawn."""
        return 0

    def build_transformer_encoder(self, width: int) -> nn.Module | None:
        """Return a network from the output of `encode_instances` to `width` features for each token."""
        return None

    def build_decoder_encoder(self, width: int) -> nn.Module | None:
        """Return a network from the output of `build_decoder_input` to features for the image decoder."""
        return None

    def encode_instances(
        self, scene: CanvasScene, grid: GridShape, amodal_instances: Sequence[InstanceGeometry] | None = None
    ) -> Array:
        """Return [h, w, depth, fields] int16 cells. A training sample may know its `amodal_instances`."""
        return np.zeros((*grid, *EMPTY_CELL_SHAPE), np.int16)

    def build_decoder_input(
        self, scene: CanvasScene, grid: GridShape, amodal_instances: Sequence[InstanceGeometry] | None = None
    ) -> Array:
        return self.encode_instances(scene, grid, amodal_instances)

    def find_changed_tokens(self, grid: GridShape, old: CanvasScene, new: CanvasScene) -> Array:
        """Return the [h, w] tokens that an edit must resample, besides those whose scene map changed."""
        return np.zeros(grid, bool)

    def collect_drawings(self, instances: Iterable[InstanceGeometry]) -> dict[str, AspectRange]:
        """Return `config.drawings` for a dataset with `instances`."""
        return {}


def create_instance_conditioner(config: MakeASceneConfig) -> InstanceConditioner:
    return (import_reference(BOX_CONDITIONER) if config.architecture.has_boxes else InstanceConditioner)(config)
