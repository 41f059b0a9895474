"""The stage that trains all of VQ-IMG, with the losses that the later image stages share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from scenewright.data.dataset import Dataset, Sample
from scenewright.data.transforms import augment_sample, sample_crop_corner, sample_index_by_class
from scenewright.io.image_grid import PREVIEW_COUNT, make_image_grid
from scenewright.networks.config import ArchitectureConfig
from scenewright.networks.preprocessing import images_to_tensor, stack_images, tensor_to_images
from scenewright.networks.vq.model import VQModel
from scenewright.networks.vq.quantizers import QuantizerOutput
from scenewright.scene.layers import Array, SegmentationMaps
from scenewright.training import losses
from scenewright.training.adversarial import AdversarialLosses
from scenewright.training.perceptual import PerceptualFeatureExtractor
from scenewright.training.recipe import AdversarialLossConfig, ImageTokenizerStageConfig
from scenewright.training.trainer import LossOutput


class CropBatch(NamedTuple):
    """Square crops of training images."""

    inputs: Tensor  # [B, H, W, 3] bytes
    upsampled_targets: Tensor | None  # [B, scale * H, scale * W, 3], for a stage that trains above the canvas size
    conditioning: Array  # [B, h, w, ...], for the decoder
    scenes: list[SegmentationMaps]  # at the size of the targets, for the face-aware and object-aware losses


class ImageTokenizerTask:
    """Trains VQ-IMG with the losses that `stage` enables."""

    def __init__(
        self,
        tokenizer: VQModel,
        architecture: ArchitectureConfig,
        stage: ImageTokenizerStageConfig,
        data: Dataset,
        device: torch.device,
    ) -> None:
        self.tokenizer, self.architecture, self.stage, self.data = tokenizer, architecture, stage, data
        self.device, self.last_layer = device, self._get_last_layer()
        self.adversarial_losses, networks = (
            AdversarialLosses(stage, self._count_classes(), device),
            self._get_networks(),
        )
        # A checkpoint's optimizer state is in this order: the tokenizer, the discriminators, and the other networks.
        first = {name: network for name, network in networks.items() if name == "tokenizer"}
        self.model = nn.ModuleDict(first | self.adversarial_losses.networks | networks)
        configs = {"perceptual": stage.perceptual, "face": stage.face, "objects": stage.objects}
        self.extractors = {
            name: PerceptualFeatureExtractor(loss, name == "face").to(device) for name, loss in configs.items() if loss
        }

    def compute_loss(self, batch: CropBatch, rng: np.random.Generator, progress: float) -> LossOutput:
        inputs, stage = images_to_tensor(batch.inputs, self.device), self.stage
        (*low_resolution, output), quantized = self._reconstruct_images(inputs, batch.conditioning, rng)
        target = inputs if batch.upsampled_targets is None else images_to_tensor(batch.upsampled_targets, self.device)
        pixel_loss = losses.pixel_loss(output, target, stage.mse_weight, stage.pixel_pool_size)
        terms = {"pixel": pixel_loss, "codebook": quantized.loss}
        if stage.pixel_pool_size > 1:
            terms["checkerboard"] = losses.compute_checkerboard_loss(output, target)
        if stage.color_weight:
            terms["color"] = stage.color_weight * losses.color_loss(output, target)
        if stage.edge_weight:
            terms["edge"] = stage.edge_weight * losses.edge_loss(output, target)
        if progress < stage.green_latent_fraction and self.model.training:
            terms["green_latent"] = losses.green_latent_loss(quantized.vectors, inputs)
        if low_resolution:
            terms["small"] = losses.pixel_loss(low_resolution[0], inputs, stage.mse_weight)
        terms |= self._compute_feature_losses(output, target, batch.scenes)
        # Adversarial losses are not comparable between steps, so validation omits them.
        if self.model.training and self.adversarial_losses.networks:
            if stage.perceptual:
                terms["perceptual"] = losses.linearize_loss(terms["perceptual"], output)
            reconstruction = pixel_loss + terms.get("perceptual", 0)

            def compute_weight(config: AdversarialLossConfig, loss: Tensor) -> Tensor:
                if config.balance == "output":
                    return losses.compute_adaptive_weight(pixel_loss, loss, output)
                return losses.compute_adaptive_weight(reconstruction, loss, self.last_layer)

            classes = self._compute_class_fractions(batch.conditioning)
            terms |= self.adversarial_losses.compute_terms(output, target, classes, compute_weight, progress)
        psnr = 10 * (4 / losses.compute_pixel_errors(output.detach(), target).square().mean()).log10()
        metrics = terms | {"psnr": psnr, "codes": quantized.unique_code_count}
        return LossOutput(torch.stack([*terms.values()]).sum(), metrics)

    def load_batch(self, data: Dataset, rng: np.random.Generator) -> CropBatch:
        stage, stride = self.stage, self.architecture.image_tokenizer.backbone.stride
        side, inputs, targets, conditioning, scenes = stage.crop * stride, [], [], [], []
        for start in range(0, stage.micro_batch_size, stage.crops_per_image):
            is_by_class = stage.class_crop_prob and rng.random() < stage.class_crop_prob
            index, label = sample_index_by_class(data, rng) if is_by_class else (int(rng.integers(len(data))), None)
            sample, target = self._load_pair(data, index, rng)
            cells, scale = self._build_conditioning(sample), target.width // sample.image.width
            for _ in range(min(stage.crops_per_image, stage.micro_batch_size - start)):
                is_on_instance = rng.random() < stage.instance_crop_prob
                top, left = sample_crop_corner(sample.layers, side, stride, is_on_instance, rng, label)
                crop = sample.crop(left, top, side, side)
                inputs.append(crop.image)
                crop_cells = cells[top // stride :, left // stride :][: stage.crop, : stage.crop]
                conditioning.append(self._align_conditioning(crop_cells, crop.image))
                if scale > 1:
                    x, y, size = left * scale, top * scale, side * scale
                    targets.append(target.crop((x, y, x + size, y + size)))
                if stage.face or stage.objects:
                    scenes.append(crop.layers.resize(side * scale, side * scale))
        upsampled_targets = stack_images(targets) if targets else None
        return CropBatch(stack_images(inputs), upsampled_targets, np.stack(conditioning), scenes)

    def render_preview(self) -> Image.Image:
        columns = []
        for index in range(min(PREVIEW_COUNT, len(self.data))):
            sample, target = self._load_pair(self.data, index, np.random.default_rng(index))
            inputs = images_to_tensor([sample.image], self.device)
            outputs, _ = self._reconstruct_images(inputs, self._build_conditioning(sample)[None], None)
            columns.append([target, *tensor_to_images(outputs[-1])])
        return make_image_grid(columns)

    def _get_networks(self) -> dict[str, nn.Module]:
        """Return the networks that the task trains, besides the discriminators, by their key in a checkpoint."""
        return {"tokenizer": self.tokenizer}

    def _get_last_layer(self) -> Tensor:
        return self.tokenizer.decoder.head.weight

    def _count_classes(self) -> int:
        """Return K, the number of classes that the discriminators distinguish."""
        return 1

    def _compute_class_fractions(self, conditioning: Array) -> Tensor:
        """Return the discriminators' [B, K, H, W] class map, at any resolution."""
        return torch.ones(len(conditioning), 1, 1, 1, device=self.device)

    def _align_conditioning(self, cells: Array, image: Image.Image) -> Array:
        """Return the [h, w, ...] conditioning to train with, for a crop whose pixels are `image`."""
        return cells

    def _reconstruct_images(
        self, inputs: Tensor, conditioning: Array, rng: np.random.Generator | None
    ) -> tuple[list[Tensor], QuantizerOutput]:
        """Return the reconstruction at each resolution that is trained, from low to high."""
        output, quantized = self.tokenizer(inputs)
        return [output], quantized

    def _load_pair(self, data: Dataset, index: int, rng: np.random.Generator) -> tuple[Sample, Image.Image]:
        """Return an augmented sample and the decoder's target for it."""
        sample = augment_sample(data[index], self.architecture, rng, force=self.stage.augment)
        return sample, sample.image

    def _build_conditioning(self, sample: Sample) -> Array:
        return np.zeros(self.architecture.find_nearest_grid(*sample.image.size), np.int16)

    def _compute_feature_losses(
        self, output: Tensor, target: Tensor, scenes: Sequence[SegmentationMaps]
    ) -> dict[str, Tensor]:
        def select_crops(crops: list[losses.CropBox], image_count: int | None) -> list[losses.CropBox]:
            indices = sorted({crop.image_index for crop in crops})[:image_count]
            return [crop for crop in crops if crop.image_index in indices]

        terms = {}
        if config := self.stage.perceptual:
            network, count = self.extractors["perceptual"], config.max_images_per_batch
            loss = losses.perceptual_loss(network, output[:count], target[:count], config.size, network.channel_weights)
            terms["perceptual"] = config.weight * loss
        if config := self.stage.face:
            network, crops = self.extractors["face"], losses.find_face_crops(scenes, config.max_crops_per_image)
            crops = select_crops(crops, config.max_images_per_batch)
            terms["face"] = config.weight * losses.face_loss(network, output, target, crops, config.size)
        if config := self.stage.objects:
            network, crops = self.extractors["objects"], losses.find_object_crops(scenes, config.max_crops_per_image)
            crops = select_crops(crops, config.max_images_per_batch)
            loss = losses.object_loss(network, output, target, crops, config.size, network.channel_weights)
            terms["objects"] = config.weight * loss
        return terms
