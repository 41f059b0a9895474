"""How the image tokens are conditioned on the scene: by the prefix alone, as in the paper, or also by position."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from scenewright.models.inpainting import compute_inpainting_order, downsample_mask
from scenewright.models.make_a_scene.instance_conditioning import InstanceConditioner
from scenewright.networks.config import GridShape, MakeASceneConfig
from scenewright.networks.preprocessing import build_scene_map
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.layers import EIGHT_CONNECTIVITY, Array, SegmentationMaps
from scenewright.scene.outline_roughening import roughen_outlines


@dataclass(frozen=True)
class SceneConditioner:
    """The paper's conditioning: the transformer sees the scene only as the tokens in its prefix."""

    config: MakeASceneConfig
    instances: InstanceConditioner

    def build_map(self, layers: SegmentationMaps, grid: GridShape, with_instances: bool = True) -> Array:
        """Return the [H, W, 4] integer map that the networks take."""
        layers = layers.resize(*self.config.architecture.get_scene_map_size(grid))
        return build_scene_map(layers if with_instances else layers.remove_instances(), self.config)

    def select_scene_tokens(self, sampled_tokens: Array | None) -> Array | None:
        """Return the prefix for a scene that was wholly sampled, or None to re-encode that scene."""
        return sampled_tokens

    def order_positions(self, is_masked: Array) -> Array:
        """Return the order in which the [T] image positions enter the sequence."""
        return np.arange(len(is_masked))

    def build_feature_map(self, layers: SegmentationMaps, grid: GridShape) -> Array:
        """Return the map from which the features of the image's positions are computed."""
        return self.build_map(layers, grid, self.config.architecture.use_instance_masks)

    def build_decoder_scene(self, scene: CanvasScene) -> CanvasScene:
        """Return the scene that the image decoder follows, with the config's `outline_roughness`."""
        labels = roughen_outlines(scene.layers.labels, self.config.outline_roughness)
        return scene._replace(layers=scene.layers._replace(labels=labels))

    def compute_edit_mask(self, grid: GridShape, old: CanvasScene, new: CanvasScene) -> Array:
        """Return the [h, w] tokens whose conditioning differs, with a margin around changed boundaries."""
        old_map, new_map = (self.build_feature_map(scene.layers, grid) for scene in (old, new))
        if self.config.architecture.use_instance_masks:
            relabeled = downsample_mask(old_map != new_map, grid)
        else:  # the stuff behind an instance is only inferred, so a change there alone does not count
            map_size = self.config.architecture.get_scene_map_size(grid)
            before, after = old.layers.resize(*map_size), new.layers.resize(*map_size)
            is_visible = (before.instances == 0) & (after.instances == 0)
            relabeled = downsample_mask(is_visible & (before.labels != after.labels), grid)
            relabeled |= downsample_mask(old_map[..., 0] != new_map[..., 0], grid) & relabeled.any()
        changed_instances = self.instances.find_changed_tokens(grid, old, new)
        return ndimage.binary_dilation(relabeled, EIGHT_CONNECTIVITY) | changed_instances


class SpatialSceneConditioner(SceneConditioner):
    """Scene features are also added by position, and the model was trained for inpainting."""

    def select_scene_tokens(self, sampled_tokens: Array | None) -> None:
        """The prefix must match the features, which come from the cleaned scene."""

    def order_positions(self, is_masked: Array) -> Array:
        return compute_inpainting_order(torch.from_numpy(is_masked)).numpy()


def create_scene_conditioner(config: MakeASceneConfig, instances: InstanceConditioner) -> SceneConditioner:
    conditioner_class = SpatialSceneConditioner if config.architecture.spatial_conditioning else SceneConditioner
    return conditioner_class(config, instances)
