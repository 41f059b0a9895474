"""The stage that trains VQ-SEG."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from scenewright.data.dataset import Dataset, Sample
from scenewright.data.sketch_augmentation import simulate_sketch
from scenewright.data.transforms import load_preview_samples, sample_augmented, sample_crop_corner
from scenewright.io.image_grid import make_image_grid
from scenewright.networks.config import MakeASceneConfig
from scenewright.networks.preprocessing import build_scene_map, one_hot_encode_scene
from scenewright.networks.vq.model import VQModel
from scenewright.scene.layers import SegmentationMaps
from scenewright.training import losses
from scenewright.training.recipe import SceneTokenizerStageConfig
from scenewright.training.trainer import LossOutput


class SceneTokenizerTask:
    """Trains VQ-SEG on exact scenes, with and without human and face parts, and on simulated sketches."""

    def __init__(
        self, tokenizer: VQModel, config: MakeASceneConfig, stage: SceneTokenizerStageConfig, data: Dataset
    ) -> None:
        self.model, self.config, self.stage, self.data = tokenizer, config, stage, data

    def load_batch(self, data: Dataset, rng: np.random.Generator) -> list[SegmentationMaps]:
        architecture = self.config.architecture
        stride = architecture.scene_tokenizer.backbone.stride
        side = self.stage.crop * stride
        crops: list[SegmentationMaps] = []
        while len(crops) < self.stage.micro_batch_size:
            exact = self._resize_layers(sample_augmented(data, architecture, rng, self.stage.augment))
            for layers in (exact if rng.random() < 0.7 else exact.remove_parts(), simulate_sketch(exact, rng)):
                top, left = sample_crop_corner(layers, side, stride, True, rng)
                crops.append(SegmentationMaps(*(layer[top : top + side, left : left + side] for layer in layers)))
        return crops[: self.stage.micro_batch_size]

    def compute_loss(self, batch: list[SegmentationMaps], rng: np.random.Generator, progress: float) -> LossOutput:
        scene = self._encode_channels(batch)
        logits, quantized = self.model(scene)
        bce = losses.weighted_bce(logits, scene)
        count = len(self.config.labels)
        accuracy = scene.gather(1, logits[:, :count].max(1, keepdim=True).indices).mean()
        return LossOutput(bce + quantized.loss, {"accuracy": accuracy, "codes": quantized.unique_code_count})

    def render_preview(self) -> Image.Image:
        colors = np.array([self.data.classes[label].rgb for label in self.config.labels], np.uint8)
        columns = []
        for sample in load_preview_samples(self.data, self.config.architecture):
            scene = self._encode_channels([self._resize_layers(sample)])
            label_maps = torch.cat([scene, self.model(scene)[0]])[:, : len(colors)].argmax(1)
            columns.append([Image.fromarray(colors[labels]) for labels in label_maps.cpu().numpy()])
        return make_image_grid(columns)

    def _resize_layers(self, sample: Sample) -> SegmentationMaps:
        grid = self.config.architecture.find_nearest_grid(*sample.image.size)
        return sample.layers.resize(*self.config.architecture.get_scene_map_size(grid))

    def _encode_channels(self, scenes: Sequence[SegmentationMaps]) -> Tensor:
        maps = torch.from_numpy(np.stack([build_scene_map(layers, self.config) for layers in scenes]))
        return one_hot_encode_scene(maps.to(self.model.decoder.head.weight.device), self.config.scene_channels)
