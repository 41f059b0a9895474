"""The network that the storybook model adds to Make-A-Scene's components, through the registry."""

from typing import cast

from torch import nn

from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.models.storybook.layout_model import LayoutModel
from scenewright.networks.config import MakeASceneConfig

LAYOUT_MODEL_STEM = "director"  # of its weight file


def build_networks(config: MakeASceneConfig) -> dict[str, nn.Module]:
    assert config.architecture.layout_model
    return {LAYOUT_MODEL_STEM: LayoutModel(config, config.architecture.layout_model)}


def get_layout_model(components: MakeASceneComponents) -> LayoutModel:
    return cast(LayoutModel, components.extensions[LAYOUT_MODEL_STEM])
