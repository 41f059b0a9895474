"""The autoencoder's training task, plain or paired (Homemade DALL·E, section 3.3)."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor

from scenewright.autoencoder.components import AutoencoderComponents
from scenewright.autoencoder.neural_field import NeuralFieldAutoencoder, compute_edge_strength, sample_pixels
from scenewright.autoencoder.presets import AutoencoderStageConfig
from scenewright.data.dataset import Dataset
from scenewright.io.image_grid import PREVIEW_COUNT, make_image_grid
from scenewright.networks.preprocessing import images_to_tensor, tensor_to_images
from scenewright.training.trainer import LossOutput

MAX_CACHED_PIXELS = 2**25  # per data set, at the model's size
FIELD_PIXEL_COUNT = 192  # sampled per image to train a neural field
EDGE_BAND_WIDTH = 5  # pixels; up to half of the sampled pixels come from this band
# Angles are random for this fraction of the stage. Otherwise an off-center field would rotate towards the target.
RANDOM_ANGLE_FRACTION = 0.06
FLOW_WEIGHT = 0.002  # the flow shares no weights, so this only keeps it from dominating gradient clipping


class CaptionedImage(NamedTuple):
    image: Image.Image
    captions: tuple[str, ...]


def load_center_crop(data: Dataset, index: int, size: int) -> CaptionedImage:
    """Return sample `index`, center-cropped to a square and resized to `size`."""
    sample = data[index]
    return CaptionedImage(ImageOps.fit(sample.image, (size, size), Image.Resampling.BOX), sample.captions)


class CenterCropDataset:
    """Center crops of a data set and, optionally, its paired data set. A small data set is cached in memory."""

    def __init__(self, size: int, *datasets: Dataset) -> None:
        self._datasets, self._size = datasets, size
        use_cache = len(self) * size**2 <= MAX_CACHED_PIXELS
        self.load_crops: Callable[[int], list[CaptionedImage]] = lru_cache(None if use_cache else 0)(self._load_crops)

    def __len__(self) -> int:
        return len(self._datasets[0])

    def _load_crops(self, index: int) -> list[CaptionedImage]:
        return [load_center_crop(data, index, self._size) for data in self._datasets]


class _Batch(NamedTuple):
    """In paired training, the first half holds the encoder's inputs and the second half their partners."""

    images: list[Image.Image]
    captions: list[str]


class AutoencoderTask:
    def __init__(
        self, components: AutoencoderComponents, stage: AutoencoderStageConfig, data: CenterCropDataset
    ) -> None:
        self.components, self.stage, self.data, self.model = components, stage, data, components.network

    def load_batch(self, data: CenterCropDataset, rng: np.random.Generator) -> _Batch:
        count = max(1, self.stage.micro_batch_size // (1 + self.stage.paired))
        halves = zip(*map(data.load_crops, rng.integers(len(data), size=count).tolist()), strict=True)
        examples = [example for half in halves for example in half]
        return _Batch([x.image for x in examples], [x.captions[rng.integers(len(x.captions))] for x in examples])

    def compute_loss(self, batch: _Batch, rng: np.random.Generator, progress: float) -> LossOutput:
        """In paired training, half of the targets are decoded from their partner's latent."""
        network, targets = self.model, images_to_tensor(batch.images, self.components.device)
        text = self.components.embed_texts(batch.captions)
        if isinstance(network, NeuralFieldAutoencoder):
            return self._compute_field_loss(network, targets, text, rng, progress)
        input_count = len(targets) // (1 + self.stage.paired)
        latent = network.encode(targets[:input_count]).repeat(len(targets) // input_count, 1)
        drop = torch.from_numpy(rng.random((len(targets), 1)) < self.stage.latent_dropout_prob).to(targets.device)
        latent = torch.where(drop, torch.rand_like(latent), latent)
        return self._compute_pixel_loss(network.decode(latent, text).float() - targets)

    def _compute_pixel_loss(self, error: Tensor) -> LossOutput:
        mse = error.square().mean()
        total = mse + self.stage.l1_weight * error.abs().mean()
        return LossOutput(total, {"psnr": 10 * (4 / mse.detach()).log10()})

    def _compute_field_loss(
        self, network: NeuralFieldAutoencoder, targets: Tensor, text: Tensor, rng: np.random.Generator, progress: float
    ) -> LossOutput:
        """The angle comes from the target, so either image of a pair can be the input."""
        codes = network.encode_codes(targets)
        if self.stage.paired:
            swapped = torch.from_numpy(rng.random((len(targets), 1)) < 0.5).to(targets.device)
            codes = torch.where(swapped, codes.roll(len(targets) // 2, 0), codes)
        if network.training and progress < RANDOM_ANGLE_FRACTION:
            angles = math.tau * torch.rand(len(targets), device=targets.device)
        else:
            angles = network.search_angles(codes, text, targets, rng.random())
        edges = compute_edge_strength(targets).unflatten(1, targets.shape[2:])
        edges = F.avg_pool2d(edges, EDGE_BAND_WIDTH, 1, EDGE_BAND_WIDTH // 2).flatten(1)
        # The edge weight ramps up, because the network must first locate the shape.
        weights = 1 + edges / (edges.mean(1, keepdim=True) + 1e-6) * min(1, 0.1 + 3 * progress)
        points, colors = sample_pixels(targets, weights, FIELD_PIXEL_COUNT, rng.random())
        predicted = network.predict_colors(codes, angles[:, None], text, points)[:, 0]
        total, metrics = self._compute_pixel_loss(predicted - colors)
        with torch.autocast(targets.device.type, enabled=False):
            flow_nll = network.flow(codes.detach())[1].mean()
        return LossOutput(total + FLOW_WEIGHT * flow_nll, metrics | {"flow": flow_nll})

    def render_preview(self) -> Image.Image:
        """Render each image, its reconstruction, its latent with the next caption, and a random latent's output."""
        network, examples = self.model, [self.data.load_crops(i)[0] for i in range(min(PREVIEW_COUNT, len(self.data)))]
        targets = images_to_tensor([example.image for example in examples], self.components.device)
        text = self.components.embed_texts([example.captions[0] for example in examples])
        latent = network.encode(targets, text)
        noise = torch.randn(latent.shape, generator=torch.Generator().manual_seed(0)).to(latent.device)
        inputs = ((latent, text), (latent, text.roll(-1, 0)), (network.noise_to_latent(noise), text))
        rows = [tensor_to_images(targets), *(tensor_to_images(network.decode(*pair)) for pair in inputs)]
        return make_image_grid(list(zip(*rows, strict=True)))
