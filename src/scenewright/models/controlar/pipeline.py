"""ControlAR (Li et al., 2024): any prompt and an optional scene give a photo. It samples no scene and no attributes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from scipy import ndimage

from scenewright.data.pseudo_labeling_config import PseudoLabelerConfig
from scenewright.errors import warn
from scenewright.models.base import ScenePipeline
from scenewright.models.controlar.components import ControlARComponents, compute_fingerprint
from scenewright.models.controlar.control_encoder import compute_control_features, render_color_map
from scenewright.models.inpainting import downsample_mask
from scenewright.models.letterbox import Letterbox
from scenewright.models.model_info import build_model_info
from scenewright.models.request import IMAGE_RNG_STREAM, ImageCondition
from scenewright.networks.config import GridShape
from scenewright.networks.controlar_transformer import ControlARTransformer
from scenewright.networks.preprocessing import tensor_to_images
from scenewright.sampling.engines.engine import MASK_TOKEN_ID
from scenewright.sampling.logits import SamplingParams, sample_gumbel_noise
from scenewright.sampling.sampler import SamplingJob, SequenceSegment
from scenewright.scene.attributes import MAX_ATTRIBUTE_LENGTH, Attributes, CanvasScene, InstanceAttributes
from scenewright.scene.classes import IGNORE_LABEL
from scenewright.scene.layers import EIGHT_CONNECTIVITY, Array, SegmentationMaps
from scenewright.scene.scene import Scene
from scenewright.text.base import PAD_TOKEN_ID

TOP_K = 2000
DESCRIPTION_ATTRIBUTE = "description"  # the only attribute; a story copies a character's into the prompt


class ControlARPipeline(ScenePipeline):
    transformer: ControlARTransformer

    def __init__(self, components: ControlARComponents, name: str, engine: str | None = None) -> None:
        self.components, self.classes, self.architecture = components, components.classes, components.architecture
        self.transformer, self.image_tokenizer = components.transformer, components.image_tokenizer
        super().__init__(name, components.config, components.config.history, engine)

    @classmethod
    def from_directory(cls, directory: Path, name: str, device: torch.device, engine: str | None) -> Self:
        return cls(ControlARComponents.load(directory, device), name, engine)

    def encode_prompt(self, text: str) -> Array:
        return self.components.text_encoder.encode_prompt(text)

    def sample_image_tokens(self, conditions: Sequence[ImageCondition]) -> list[Array]:
        sampled = self.sampler.sample_tokens([*map(self._build_image_job, conditions)])
        return [tokens.reshape(self.transformer.grid) for tokens in sampled]

    def _build_image_job(self, condition: ImageCondition) -> SamplingJob:
        request, scene, _, known_tokens = condition
        tokens = np.full(request.grid, MASK_TOKEN_ID) if known_tokens is None else known_tokens
        vocab_size = self.architecture.image_tokenizer.quantizer.size
        noise = sample_gumbel_noise(request.create_rng(IMAGE_RNG_STREAM), tokens.size, vocab_size)
        params = SamplingParams(noise, request.guidance, self.architecture.sampling.temperature, TOP_K)
        return SamplingJob(self.build_sequence(request.prompt, scene.layers, tokens), params)

    @torch.no_grad()
    def build_sequence(self, prompt: Array, layers: SegmentationMaps, tokens: Array) -> list[SequenceSegment]:
        """Return the text segment, and the image segment with its [h, w] `tokens`."""
        control = None
        if (layers.labels != IGNORE_LABEL).any():
            color_map = render_color_map(layers, self.classes)
            control = compute_control_features(self.components.dino, color_map, self.transformer.grid)
        is_conditional = self._to_tensor(np.array([True, False]))
        text, image = self.transformer.build_conditioning(self._to_tensor(prompt), control, is_conditional)
        return [SequenceSegment(text, np.full(len(prompt) - 1, PAD_TOKEN_ID)), SequenceSegment(image, tokens.flatten())]

    @torch.no_grad()
    def decode_image(self, tokens: Array, scene: CanvasScene, scale: int = 1) -> Image.Image:
        return tensor_to_images(self.image_tokenizer.decode(self._to_tensor(tokens)[None]))[0]

    def compute_edit_mask(self, grid: GridShape, old: CanvasScene, new: CanvasScene) -> Array:
        changed_cells = downsample_mask(old.layers.labels != new.layers.labels, grid)
        return ndimage.binary_dilation(changed_cells, EIGHT_CONNECTIVITY)

    def filter_attributes(self, attributes: InstanceAttributes) -> InstanceAttributes:
        name = DESCRIPTION_ATTRIBUTE
        if unknown := sorted({key for values in attributes.values() for key in values} - {name}):
            warn(f"ignored the attributes {', '.join(unknown)}: this model takes appearance from the prompt")
        return {key: {name: values[name]} for key, values in attributes.items() if name in values}

    def cast(self, description: str, seed: int = 0) -> tuple[str, Attributes]:
        """Return the thing class that the description's subject names, by default person, and its attributes."""
        text = " ".join(description.lower().split())
        if excess := text[MAX_ATTRIBUTE_LENGTH:]:
            warn(f"description is longer than {MAX_ATTRIBUTE_LENGTH} characters; cut: {excess}")
        subject = re.split(r",| (?:with|in|on|who|that|wearing|holding|carrying|riding) ", text)[0]
        names = [x.name for x in self.classes.entries if x.thing and f" {subject}".endswith(f" {x.name}")]
        return max(names, key=len, default="person"), {DESCRIPTION_ATTRIBUTE: text[:MAX_ATTRIBUTE_LENGTH].strip()}

    def segment_image(self, image: Image.Image, letterbox: Letterbox) -> Scene:
        return replace(self._labeler.predict_scene(image), classes=self.classes)  # the first 133 are COCO's

    @cached_property
    def _labeler(self) -> Any:
        from scenewright.data.pseudo_labeling import PseudoLabeler

        return PseudoLabeler(PseudoLabelerConfig(parts=None, faces=False))

    @cached_property
    def fingerprint(self) -> str:
        return compute_fingerprint(self.transformer.parameters())

    def get_info(self) -> dict[str, Any]:
        classes = sorted(entry.name for entry in self.classes.entries)
        return build_model_info(self, self.components.config.kind, 0, classes=classes, traits={}, words="any")
