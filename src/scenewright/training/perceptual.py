"""Frozen pretrained networks, whose features the perceptual and adversarial losses use."""

from importlib.metadata import distribution
from typing import Any

import timm
import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor, nn

from scenewright.errors import ScenewrightError, format_error
from scenewright.training.recipe import FeatureAdversarialLossConfig, FeatureLossConfig

CNN_DEPTH_COUNT = 5
LPIPS_WEIGHTS_FILE = "lpips/weights/v0.1/vgg.pth"


class _PretrainedNetwork(nn.Module):
    """A frozen timm model, with its published weights or those in the file `weights`."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, weights: str | None, **options: Any) -> None:
        super().__init__()
        overlay = {"file": weights} if weights else None
        try:
            self.network: Any = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)
        except (OSError, RuntimeError, ValueError, IndexError, TypeError, SafetensorError) as error:
            raise ScenewrightError(f"cannot load {weights or name}: {format_error(error)}") from error
        statistics = timm.data.resolve_model_data_config(self.network)
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(statistics[key])[:, None, None])
        self.eval().requires_grad_(False)

    def normalize_images(self, images: Tensor) -> Tensor:
        """Convert [B, 3, H, W] from the range [-1, 1] to the network's input statistics."""
        return ((images + 1) / 2 - self.mean) / self.std


class PerceptualFeatureExtractor(_PretrainedNetwork):
    """Returns a CNN's activations at five depths, from large to small.

    In VGG these are the outputs of its five blocks, as in LPIPS. With `face`, a ResNet on 224 pixels gives the sizes of
    section 3.3: 112, 56, 28, 7 and 1.
    """

    def __init__(self, config: FeatureLossConfig, face: bool = False) -> None:
        super().__init__(config.network, config.weights, features_only=True, out_indices=tuple(range(CNN_DEPTH_COUNT)))
        self.face = face
        self.channel_weights = nn.ParameterList(load_lpips_weights() if config.lpips else []).requires_grad_(False)
        channels, expected = self.network.feature_info.channels(), [len(weight) for weight in self.channel_weights]
        if config.lpips and channels != expected:
            raise ScenewrightError(f"lpips=true needs VGG-16's channels {expected}; {config.network} has {channels}")

    def forward(self, images: Tensor) -> list[Tensor]:
        features: list[Tensor] = self.network(self.normalize_images(images))
        return [*features[:3], features[4], features[4].mean((2, 3), keepdim=True)] if self.face else features


def load_lpips_weights() -> list[Tensor]:
    """Return LPIPS's learned [C, 1, 1] weights for VGG-16 (Zhang et al., 2018), from the installed `lpips` package."""
    # The file predates torch's zip format, which `weights_only` requires. It is as trusted as that package's code.
    state_dict = torch.load(str(distribution("lpips").locate_file(LPIPS_WEIGHTS_FILE)), "cpu", weights_only=False)
    return [state_dict[f"lin{depth}.model.1.weight"][0] for depth in range(CNN_DEPTH_COUNT)]


class DiscriminatorFeatureExtractor(_PretrainedNetwork):
    """Returns the [B, D, h, w] activations of `config.layers`. Later layers are not computed."""

    def __init__(self, config: FeatureAdversarialLossConfig) -> None:
        is_size_fixed = timm.is_model(config.network) and timm.get_pretrained_cfg_value(
            config.network, "fixed_input_size"
        )
        options = {"img_size": config.size} if is_size_fixed else {}
        super().__init__(config.network, config.weights, features_only=True, out_indices=config.layers, **options)
        self.size, self.feature_sizes = config.size, self.network.feature_info.channels()

    def forward(self, images: Tensor) -> list[Tensor]:
        if images.shape[-1] != self.size:
            images = F.interpolate(images, (self.size, self.size), mode="bilinear", antialias=True)
        return self.network(self.normalize_images(images).contiguous(memory_format=torch.channels_last))
