"""The stages that train VQ-IMG's decoder and its upsamplers on a frozen encoder."""

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

from scenewright.data.dataset import Dataset, Sample
from scenewright.data.mask_snapping import snap_mask
from scenewright.data.transforms import augment_sample, resize_to_grid
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.networks.conditioning.class_map import ClassGuideEncoder, compute_class_fractions
from scenewright.networks.transfer import copy_to_device
from scenewright.networks.vq.quantizers import QuantizerOutput
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.layers import Array
from scenewright.training import losses
from scenewright.training.recipe import ImageTokenizerStageConfig
from scenewright.training.tasks.image_tokenizer import ImageTokenizerTask
from scenewright.training.weight_average import WeightAverage

DISCRIMINATOR_CELLS_PER_TOKEN = 4  # along each side


class ImageDecoderTask(ImageTokenizerTask):
    """Trains the decoder and its conditioning. The feature losses apply to the output at `scale`."""

    def __init__(
        self, components: MakeASceneComponents, stage: ImageTokenizerStageConfig, data: Dataset, scale: int
    ) -> None:
        architecture = components.config.architecture
        self.components, self.scale = components, min(scale, architecture.max_scale)
        self.upsampler = components.upsampler if scale > 1 else None
        self.is_guided = isinstance(components.decoder_conditioner, ClassGuideEncoder)
        super().__init__(components.image_tokenizer, architecture, stage, data, components.device)
        if stage.averaged_fraction:
            weights = nn.ModuleDict(self._get_networks()).parameters()
            self.model["average"] = WeightAverage(weights, 1 - stage.averaged_fraction)

    def _get_networks(self) -> dict[str, nn.Module]:
        conditioner = self.components.decoder_conditioner
        networks = {"tokenizer": self.tokenizer.decoder, "teller": conditioner, "large": self.upsampler}
        return {name: network for name, network in networks.items() if network}

    def _get_last_layer(self) -> Tensor:
        return (self.upsampler or self.tokenizer.decoder).head.weight

    def _count_classes(self) -> int:
        return 1 + len(self.components.config.labels) * self.is_guided

    def _compute_class_fractions(self, conditioning: Array) -> Tensor:
        if not self.is_guided:
            return super()._compute_class_fractions(conditioning)
        cells = copy_to_device(torch.from_numpy(conditioning), self.device)
        return compute_class_fractions(cells, self._count_classes(), DISCRIMINATOR_CELLS_PER_TOKEN).movedim(-1, 1)

    def _align_conditioning(self, cells: Array, image: Image.Image) -> Array:
        if not (self.is_guided and self.stage.snap_masks):
            return cells
        pixels = cells.swapaxes(1, 2)
        return snap_mask(pixels.reshape(image.size), image).reshape(pixels.shape).swapaxes(1, 2)

    def _reconstruct_images(
        self, inputs: Tensor, conditioning: Array, rng: np.random.Generator | None
    ) -> tuple[list[Tensor], QuantizerOutput]:
        if rng and self.stage.max_input_shift and self.model.training:
            inputs = losses.translate_images(
                inputs, *rng.integers(-self.stage.max_input_shift, self.stage.max_input_shift + 1, 2).tolist()
            )
        with torch.no_grad():
            quantized = self.tokenizer.quantiser(self.tokenizer.encoder(inputs))
        latents = quantized.vectors
        if rng and self.components.decoder_conditioner and self.model.training:
            conditioning[rng.random(len(conditioning)) < self.stage.conditioning_dropout_prob] = 0
            is_conditioned = conditioning.reshape(*conditioning.shape[:3], -1)[..., 0] > 0
            is_corrupted = is_conditioned & (rng.random(is_conditioned.shape) < self.stage.token_corruption_prob)
            mask = torch.from_numpy(is_corrupted).to(self.device)[..., None]
            latents = torch.where(mask, latents.roll(1, 0), latents)
        cells = torch.from_numpy(conditioning).to(self.device)
        return self._decode_latents(latents, cells), quantized

    def _decode_latents(self, latents: Tensor, conditioning: Tensor) -> list[Tensor]:
        return self.components.decode_latents(latents, conditioning, self.scale)

    def _load_pair(self, data: Dataset, index: int, rng: np.random.Generator) -> tuple[Sample, Image.Image]:
        if self.scale == 1:
            return super()._load_pair(data, index, rng)
        augmented = augment_sample(original := data[index], self.architecture, rng, self.scale)
        if augmented is not original:
            return resize_to_grid(augmented, self.architecture), augmented.image
        size = self.scale * original.image.width, self.scale * original.image.height
        return original, ImageOps.fit(data.load_large_image(index, self.scale), size, Image.Resampling.LANCZOS)

    def _build_conditioning(self, sample: Sample) -> Array:
        grid = self.architecture.find_nearest_grid(*sample.image.size)
        scene = CanvasScene(sample.layers, sample.attributes)
        return self.components.build_decoder_conditioning(scene, grid, sample.amodal_instances)


class RefinerTask(ImageDecoderTask):
    """Trains the refiner on the frozen decoder's output, so that it learns that decoder's own artifacts."""

    def __init__(self, components: MakeASceneComponents, stage: ImageTokenizerStageConfig, data: Dataset) -> None:
        assert components.refiner
        self.refiner = components.refiner
        super().__init__(components, stage, data, components.config.architecture.max_scale)

    def _get_networks(self) -> dict[str, nn.Module]:
        return {"refiner": self.refiner}

    def _get_last_layer(self) -> Tensor:
        return self.refiner.head.weight

    def _decode_latents(self, latents: Tensor, conditioning: Tensor) -> list[Tensor]:
        with torch.no_grad():
            images = self.components.decode_latents(latents, conditioning, 2)[-1]
        return [self.refiner(images)]
