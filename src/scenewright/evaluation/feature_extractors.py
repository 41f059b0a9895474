"""Pretrained feature extractors. Each takes 8-bit images, so an image and its saved PNG give the same features."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import is_offline_mode
from PIL import Image
from torch import Tensor
from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3, FeatureExtractorInceptionV3
from transformers import AutoModel, CLIPModel, CLIPProcessor
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from scenewright.errors import wrap_load_errors
from scenewright.networks.preprocessing import images_to_tensor
from scenewright.scene.layers import Array
from scenewright.training.distributed import create_accelerator

DINO_MODEL_ID = "facebook/dinov2-small"
CLIP_MODEL_ID = "openai/clip-vit-base-patch32"
DINO_SIDE = 224


class DinoFeatureExtractor:
    def __init__(self, name: str = DINO_MODEL_ID) -> None:
        self.name, self._accelerator = name, create_accelerator()
        with wrap_load_errors(name):
            self._network = AutoModel.from_pretrained(name).to(self._accelerator.device).eval()
        self.patch: int = self._network.config.patch_size

    def __call__(self, image: Image.Image) -> Array:
        """Return the [D] class token of the image, resized to 224 x 224."""
        return self._compute_tokens(image, (DINO_SIDE, DINO_SIDE))[0].cpu().numpy()

    def extract_patch_features(self, image: Image.Image, rows: int, columns: int) -> Tensor:
        """[rows, columns, D]."""
        tokens = self._compute_tokens(image, (columns * self.patch, rows * self.patch))
        return tokens[-rows * columns :].unflatten(0, (rows, columns))

    @torch.no_grad()
    def _compute_tokens(self, image: Image.Image, size: tuple[int, int]) -> Tensor:
        x = images_to_tensor([image.resize(size, Image.Resampling.BICUBIC)], self._accelerator.device) / 2 + 0.5
        mean, std = (x.new_tensor(values)[:, None, None] for values in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))
        with self._accelerator.autocast():
            return self._network((x - mean) / std).last_hidden_state[0].float()


class InceptionFeatureExtractor:
    """torch-fidelity's port of the original network. Without a file of `weights`, it downloads the standard ones."""

    def __init__(self, weights: str | None = None) -> None:
        self._device = create_accelerator().device
        cached_path = Path(torch.hub.get_dir(), "checkpoints", Path(URL_INCEPTION_V3).name)
        with wrap_load_errors(weights or "the Inception weights"):
            if weights:  # torch-fidelity unpickles without restrictions, so validate the file first
                torch.load(weights, "cpu", weights_only=True)
            elif is_offline_mode() and not cached_path.exists():
                raise OSError("they are not cached, and HF_HUB_OFFLINE is set; pass a file with --inception")
            network = FeatureExtractorInceptionV3("inception", ["2048"], feature_extractor_weights_path=weights)
        self._network = network.to(self._device).eval()

    @torch.no_grad()
    def __call__(self, image: Image.Image) -> Array:
        """[2048]."""
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None].to(self._device)
        return self._network(pixels)[0][0].cpu().numpy()


class ClipScorer:
    def __init__(self, name: str = CLIP_MODEL_ID) -> None:
        self._device = create_accelerator().device
        with wrap_load_errors(name):
            self._processor: Any = CLIPProcessor.from_pretrained(name)
            self._network: Any = CLIPModel.from_pretrained(name)
        self._network.to(self._device).eval()

    @torch.no_grad()
    def __call__(self, image: Image.Image, text: str) -> float:
        """100 times the cosine of the two embeddings, and at least 0."""
        length = self._network.config.text_config.max_position_embeddings
        inputs = self._processor(text=[text], images=[image], truncation=True, max_length=length, return_tensors="pt")
        out = self._network(**inputs.to(self._device))
        return max(0.0, 100 * F.cosine_similarity(out.image_embeds, out.text_embeds).item())
