"""VQ-SEG and VQ-IMG: an encoder, a quantizer and a decoder."""

from typing import Any

from torch import Tensor, nn

from scenewright.networks.config import FsqConfig, VQModelConfig
from scenewright.networks.vq.conv import ConvDecoder, ConvEncoder
from scenewright.networks.vq.patch_mlp import PatchMlpDecoder, PatchMlpEncoder
from scenewright.networks.vq.quantizers import FiniteScalarQuantizer, QuantizerOutput, VectorQuantizer
from scenewright.networks.vq.vqgan import VqganDecoder, VqganEncoder

BACKBONES: dict[str, tuple[Any, Any]] = {
    "fast": (PatchMlpEncoder, PatchMlpDecoder),
    "conv": (ConvEncoder, ConvDecoder),
    "vqgan": (VqganEncoder, VqganDecoder),
}


class VQModel(nn.Module):
    """Image inputs and outputs are in [-1, 1]. Scene inputs are binary channels, and the outputs are logits."""

    encoder: PatchMlpEncoder | ConvEncoder | VqganEncoder
    decoder: PatchMlpDecoder | ConvDecoder | VqganDecoder
    quantiser: FiniteScalarQuantizer | VectorQuantizer

    def __init__(self, config: VQModelConfig, channels: int) -> None:
        super().__init__()
        backbone, codes = config.backbone, config.quantizer
        self.encoder, self.decoder = (network(backbone, channels, codes.width) for network in BACKBONES[backbone.kind])
        self.quantiser = FiniteScalarQuantizer(codes) if isinstance(codes, FsqConfig) else VectorQuantizer(codes)

    def forward(self, x: Tensor) -> tuple[Tensor, QuantizerOutput]:
        """[B, C, H, W] to its reconstruction and the quantizer's output."""
        quantized = self.quantiser(self.encoder(x))
        return self.decoder(quantized.vectors), quantized

    def encode(self, x: Tensor) -> Tensor:
        """[B, C, H, W] to [B, h, w] codes."""
        return self.quantiser(self.encoder(x)).codes

    def decode(self, codes: Tensor) -> Tensor:
        """[B, h, w] codes to [B, C, H, W]."""
        return self.decoder(self.quantiser.lookup(codes))
