"""The components through which a Make-A-Scene model uses grid boxes or drawings."""

from collections.abc import Iterable, Sequence

import numpy as np
from torch import nn

from scenewright.models.inpainting import downsample_mask
from scenewright.models.make_a_scene.instance_conditioning import InstanceConditioner
from scenewright.models.storybook.boxes.box_encoder import BoxEncoder, DecoderBoxEncoder
from scenewright.models.storybook.boxes.drawing_cells import build_drawing_cells, collect_drawings, list_drawn_instances
from scenewright.models.storybook.boxes.drawing_encoder import DecoderDrawingEncoder, DrawingEncoder
from scenewright.models.storybook.boxes.grid_boxes import build_box_cells, find_grid_boxes, get_min_instance_extent
from scenewright.networks.config import (
    AspectRange,
    DrawingConfig,
    GridShape,
    MakeASceneConfig,
    PatchMlpConfig,
    SpatialConditioningConfig,
)
from scenewright.networks.preprocessing import build_class_cells
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.instance_geometry import InstanceGeometry
from scenewright.scene.layers import Array
from scenewright.scene.occlusion import count_occlusion_levels


class BoxConditioner(InstanceConditioner):
    """Each instance is snapped to a square of tokens."""

    @property
    def spatial(self) -> SpatialConditioningConfig:
        spatial = self.config.architecture.spatial_conditioning
        assert spatial
        return spatial

    @property
    def min_extent(self) -> float:
        return get_min_instance_extent(self.config.architecture)

    def build_transformer_encoder(self, width: int) -> nn.Module:
        assert self.spatial.box_width
        return BoxEncoder(self.config, self.spatial.box_width, width)

    def build_decoder_encoder(self, width: int) -> nn.Module | None:
        box_width = self.spatial.decoder_box_width
        return DecoderBoxEncoder(self.config, box_width, width) if box_width else None

    def encode_instances(
        self, scene: CanvasScene, grid: GridShape, amodal_instances: Sequence[InstanceGeometry] | None = None
    ) -> Array:
        config, boxes = self.config, find_grid_boxes(self.config, scene, grid)
        levels, id_count = count_occlusion_levels(scene.layers) if boxes else {}, 1 + len(config.attribute_vocabulary)
        box_levels = [levels[key] for key in boxes]
        return build_box_cells(
            boxes.values(), grid, self.spatial.box_sizes, config.get_attribute_ids, id_count, box_levels
        )

    def find_changed_tokens(self, grid: GridShape, old: CanvasScene, new: CanvasScene) -> Array:
        old_boxes, new_boxes = (find_grid_boxes(self.config, scene, grid) for scene in (old, new))
        is_removed = np.zeros(old.layers.labels.shape, bool)  # in an imported image, an instance may exceed its box
        for instance_id, _, region, _ in old.layers.list_instances():
            is_removed[region] |= instance_id in old_boxes and old_boxes[instance_id] not in new_boxes.values()
        has_changed = self.encode_instances(old, grid) != self.encode_instances(new, grid)
        return downsample_mask(has_changed, grid) | downsample_mask(is_removed, grid)


class DrawingConditioner(BoxConditioner):
    """Each instance samples its drawing's feature grid, in a box of any size."""

    @property
    def drawings(self) -> DrawingConfig:
        assert self.spatial.drawings
        return self.spatial.drawings

    def build_transformer_encoder(self, width: int) -> nn.Module:
        return DrawingEncoder(self.config, self.drawings.transformer, width)

    def build_decoder_encoder(self, width: int) -> nn.Module | None:
        if not self.drawings.decoder:
            return None
        backbone = self.config.architecture.image_tokenizer.backbone
        assert isinstance(backbone, PatchMlpConfig)
        return DecoderDrawingEncoder(self.config, self.drawings.decoder, width, backbone.fine_width)

    def encode_instances(
        self, scene: CanvasScene, grid: GridShape, amodal_instances: Sequence[InstanceGeometry] | None = None
    ) -> Array:
        instances = list_drawn_instances(self.config, scene) if amodal_instances is None else amodal_instances
        return build_drawing_cells(self.config, instances, grid)

    def build_decoder_input(
        self, scene: CanvasScene, grid: GridShape, amodal_instances: Sequence[InstanceGeometry] | None = None
    ) -> Array:
        """Append the background's classes to each token's cells."""
        architecture = self.config.architecture
        background = scene.layers.resize(*architecture.get_scene_map_size(grid)).remove_instances()
        classes = build_class_cells(background, self.config, grid, architecture.scene_pixels_per_token)
        cells = self.encode_instances(scene, grid, amodal_instances)
        return np.concatenate([cells.reshape(*grid, -1), classes.reshape(*grid, -1)], -1)

    def collect_drawings(self, instances: Iterable[InstanceGeometry]) -> dict[str, AspectRange]:
        return collect_drawings(instances)


def create_box_conditioner(config: MakeASceneConfig) -> BoxConditioner:
    conditioner = BoxConditioner(config)
    return DrawingConditioner(config) if conditioner.spatial.drawings else conditioner
