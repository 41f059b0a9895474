"""Generation as in section 3 of Make-A-Scene (Gafni et al., 2022). `ScenePipeline.run_batch` calls these steps.

One transformer models the sequence [text tokens, scene tokens, image tokens]. The scene tokens come from the user's
scene through VQ-SEG, or are sampled. The image tokens are sampled, and VQ-IMG decodes them.
"""

import copy
import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from scenewright.errors import ScenewrightError
from scenewright.models import domain
from scenewright.models.base import ScenePipeline
from scenewright.models.letterbox import Letterbox
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.models.make_a_scene.conditioning import create_scene_conditioner
from scenewright.models.make_a_scene.input_filtering import filter_known_attributes, fit_known_classes
from scenewright.models.make_a_scene.panoptic_postprocessing import apply_instance_masks, postprocess_panoptic
from scenewright.models.make_a_scene.scene_decoding import decode_scene_logits, extract_background, merge_scenes
from scenewright.models.model_info import build_model_info
from scenewright.models.output import Picture
from scenewright.models.prompt_errors import build_unusable_prompt_error
from scenewright.models.registry import add_instance_kinds, get_model_kind, import_reference
from scenewright.models.request import (
    IMAGE_RNG_STREAM,
    SCENE_RNG_STREAM,
    GenerationRequest,
    ImageCondition,
    is_fully_labeled,
)
from scenewright.networks.config import ArchitectureConfig, GridShape, MakeASceneConfig
from scenewright.networks.preprocessing import images_to_tensor, one_hot_encode_scene, tensor_to_images
from scenewright.networks.scene_transformer import PositionConditioning, SceneTransformer
from scenewright.sampling.engines.engine import MASK_TOKEN_ID
from scenewright.sampling.logits import SamplingParams, sample_gumbel_noise
from scenewright.sampling.reference import compute_reference_logits
from scenewright.sampling.sampler import SamplingJob, SequenceSegment, build_cfg_batch
from scenewright.scene.attributes import CanvasScene, InstanceAttributes
from scenewright.scene.classes import IGNORE_LABEL
from scenewright.scene.layers import Array, SegmentationMaps
from scenewright.scene.scene import Scene
from scenewright.text.base import list_content_words


class MakeAScenePipeline(ScenePipeline):
    architecture: ArchitectureConfig
    transformer: SceneTransformer
    config: MakeASceneConfig
    can_sample_scenes = True

    def __init__(self, components: MakeASceneComponents, name: str, engine: str | None = None) -> None:
        self.components, self.classes = components, components.classes
        self.architecture = components.config.architecture
        self.transformer, self.image_tokenizer = components.transformer, components.image_tokenizer
        self.conditioner = create_scene_conditioner(components.config, components.instance_conditioner)
        self.max_scale = self.architecture.max_scale
        self.follows_outlines = self.architecture.use_instance_masks
        super().__init__(name, components.config, components.config.history, engine)

    # Step 1: the text (sections 3.6 and 3.7).

    def encode_prompt(self, text: str) -> Array:
        """Return [2, T] BPE tokens: the prompt, and the empty prompt of classifier-free guidance."""
        return build_cfg_batch(self.components.text_encoder.encode_prompt(text).tolist())

    # Step 2: the scene (sections 3.1 and 3.6).

    def complete_scenes(self, requests: Sequence[GenerationRequest]) -> list[ImageCondition]:
        conditions = []
        for request, tokens in zip(requests, self.sample_scene_tokens(requests), strict=True):
            layers, attributes = request.partial_scene
            layers = (
                layers.fill_unlabeled() if tokens is None else merge_scenes(layers, self.decode_scene(request, tokens))
            )
            prefix = None if request.sketch else self.conditioner.select_scene_tokens(tokens)
            conditions.append(ImageCondition(request, CanvasScene(layers, attributes), prefix))
        return conditions

    def sample_scene_tokens(self, requests: Sequence[GenerationRequest]) -> list[Array | None]:
        """Sample [T] scene tokens after the text, or return None for a request whose sketch is fully labeled."""
        is_complete = [is_fully_labeled(request.partial_scene.layers) for request in requests]
        incomplete = [request for request, skip in zip(requests, is_complete, strict=True) if not skip]
        jobs = [*map(self._build_scene_job, incomplete)]
        if jobs and (row_count := self.architecture.sampling.unguided_scene_rows):
            counts = [row_count * self.architecture.get_scene_grid(request.grid)[1] for request in incomplete]
            jobs = self.sampler.fill_unguided_prefixes(jobs, counts)
        sampled = iter(self.sampler.sample_tokens(jobs) if jobs else ())
        return [None if skip else next(sampled) for skip in is_complete]

    @torch.no_grad()
    def _build_scene_job(self, request: GenerationRequest) -> SamplingJob:
        count = math.prod(self.architecture.get_scene_grid(request.grid))
        sketch_map = self._to_tensor(self.conditioner.build_map(request.partial_scene.layers, request.grid))[None]
        vocab_size = self.architecture.scene_tokenizer.quantizer.size
        noise = sample_gumbel_noise(request.create_rng(SCENE_RNG_STREAM), count, vocab_size)
        params = SamplingParams(noise, request.guidance, self.architecture.sampling.scene_temperature)
        return SamplingJob(self._build_prefix(request, sketch_map, np.full(count, MASK_TOKEN_ID)), params)

    @torch.no_grad()
    def decode_scene(self, request: GenerationRequest, tokens: Array) -> SegmentationMaps:
        """VQ-SEG's decoder: [T] tokens to a scene on the canvas."""
        token_grid = self._to_tensor(tokens).view(1, *self.architecture.get_scene_grid(request.grid))
        logits = self.components.scene_tokenizer.decode(token_grid)[0]
        return decode_scene_logits(logits, request.letterbox.canvas_size, self.config, self.classes)

    @torch.no_grad()
    def encode_scene(self, scene_map: Tensor) -> Array:
        """VQ-SEG's encoder: a [1, H, W, 4] map to [T] tokens."""
        channels = one_hot_encode_scene(scene_map, self.config.scene_channels)
        return self.components.scene_tokenizer.encode(channels).flatten().cpu().numpy()

    # Step 3: the image tokens, with classifier-free guidance (sections 3.6, 3.7 and A.3).

    def sample_image_tokens(self, conditions: Sequence[ImageCondition]) -> list[Array]:
        """Sample [h, w] image tokens after the text and scene tokens."""
        jobs, orders = zip(*map(self._build_image_job, conditions), strict=True)
        results = zip(conditions, self.sampler.sample_tokens(jobs), orders, strict=True)
        return [tokens[np.argsort(order)].reshape(condition.request.grid) for condition, tokens, order in results]

    def _build_image_job(self, condition: ImageCondition) -> tuple[SamplingJob, Array]:
        """Also return the order in which the image's positions enter the sequence."""
        (*prefix, image), request = self.build_sequence(condition), condition.request
        order = self.conditioner.order_positions(image.tokens == MASK_TOKEN_ID)
        image = SequenceSegment(image.conditioning.select_positions(self._to_tensor(order)[None]), image.tokens[order])
        vocab_size = self.architecture.image_tokenizer.quantizer.size
        first_masked = int((image.tokens == MASK_TOKEN_ID).argmax())
        noise = sample_gumbel_noise(request.create_rng(IMAGE_RNG_STREAM), len(order), vocab_size, first_masked)
        params = SamplingParams(noise, request.guidance, self.architecture.sampling.temperature)
        return SamplingJob([*prefix, image], params), order

    @torch.no_grad()
    def build_sequence(self, condition: ImageCondition) -> list[SequenceSegment]:
        """Return the text, scene and image segments. The image tokens to sample are `MASK_TOKEN_ID`."""
        request, scene, scene_tokens, known_tokens = condition
        scene_map = self._to_tensor(self.conditioner.build_map(scene.layers, request.grid))[None]
        scene_tokens = self.encode_scene(scene_map) if scene_tokens is None else scene_tokens
        maps = self._to_tensor(self.conditioner.build_feature_map(scene.layers, request.grid))[None]
        cells = self._to_tensor(self.conditioner.instances.encode_instances(scene, request.grid))[None]
        known = None if known_tokens is None else self._to_tensor(known_tokens)[None]
        if self.architecture.use_joint_guidance:
            conditioning = self._build_joint_conditioning(maps, cells, known, self._to_tensor(request.prompt))
        else:
            conditioning = self.transformer.build_image_conditioning(maps, cells, known)
        tokens = np.full(request.grid, MASK_TOKEN_ID) if known_tokens is None else known_tokens
        prefix = self._build_prefix(request, torch.full_like(scene_map, IGNORE_LABEL), scene_tokens)
        return [*prefix, SequenceSegment(conditioning, tokens.flatten())]

    def _build_joint_conditioning(
        self, maps: Tensor, cells: Tensor, known: Tensor | None, text: Tensor
    ) -> PositionConditioning:
        """Return one row for each branch. The unconditional one has no text, and only part of the scene's features."""
        maps = torch.cat([maps, torch.full_like(maps, IGNORE_LABEL)])
        (with_scene, without_scene), positions = self.transformer.build_image_conditioning(maps, cells, known)
        unconditional = with_scene.lerp(without_scene, self.architecture.sampling.scene_guidance_fraction)
        return self.transformer.add_text_features(
            PositionConditioning(torch.stack([with_scene, unconditional]), positions), text
        )

    def _build_prefix(
        self, request: GenerationRequest, sketch_map: Tensor, scene_tokens: Array
    ) -> list[SequenceSegment]:
        text = self.transformer.build_text_conditioning(1)
        scene = self.transformer.build_scene_conditioning(request.grid, sketch_map, self._to_tensor(request.prompt))
        return [SequenceSegment(text, request.prompt), SequenceSegment(scene, scene_tokens)]

    # Step 4: the pixels (sections 3.2 to 3.5).

    @torch.no_grad()
    def decode_image(self, tokens: Array, scene: CanvasScene, scale: int = 1) -> Image.Image:
        """VQ-IMG's decoder: [h, w] tokens to the canvas, at `scale` or more, up to `max_scale`."""
        scene = self.conditioner.build_decoder_scene(scene)
        latents = self.image_tokenizer.quantiser.lookup(self._to_tensor(tokens)[None])
        conditioning = self._to_tensor(self.components.build_decoder_conditioning(scene, tokens.shape))[None]
        return tensor_to_images(self.components.decode_latents(latents, conditioning, scale)[-1])[0]

    # Beyond the paper: editing, input filtering, and loading.

    def complete_backgrounds(self, requests: Sequence[GenerationRequest]) -> list[SegmentationMaps]:
        completed = []
        for request, tokens in zip(requests, self.sample_scene_tokens(requests), strict=True):
            layers = request.partial_scene.layers
            background = None if tokens is None else extract_background(self.decode_scene(request, tokens))
            completed.append(merge_scenes(layers, background) if background else layers.fill_unlabeled())
        return completed

    def disable_outline_roughening(self) -> Self:
        view = copy.copy(self)
        view.conditioner = replace(self.conditioner, config=self.config.model_copy(update={"outline_roughness": {}}))
        return view

    def check_prompt_usable(self, text: str) -> None:
        tokenizer = self.components.text_tokenizer
        if (words := list_content_words(tokenizer.normalize_words(text))) and tokenizer.words.isdisjoint(words):
            known_words = tokenizer.accepted_words
            raise build_unusable_prompt_error(self.name, words, known_words, list_content_words([*known_words]))

    def is_in_domain(self, canvas: Image.Image, tokens: Array, scene: CanvasScene, letterbox: Letterbox) -> bool:
        """Either VQ-IMG reconstructs the image, or the transformer finds its tokens typical."""
        median_error, rms_error = domain.measure_errors(canvas, self.decode_image(tokens, scene))
        if median_error <= domain.MAX_MEDIAN_ERROR and rms_error <= domain.MAX_RMS_ERROR:
            return True
        if median_error > self.max_domain_error:
            return False
        *prefix, image = self.build_sequence(ImageCondition(self.build_request("", letterbox, 0), scene))
        sequence = [*prefix, SequenceSegment(image.conditioning, tokens.flatten())]
        return domain.is_typical(compute_reference_logits(self.transformer, sequence, 1), tokens.flatten())

    @property
    def max_domain_error(self) -> float:
        """The median reconstruction error, in 8-bit levels, above which an image is refused whatever its tokens."""
        return math.inf

    def compute_edit_mask(self, grid: GridShape, old: CanvasScene, new: CanvasScene) -> Array:
        return self.conditioner.compute_edit_mask(grid, old, new)

    @torch.no_grad()
    def segment_image(self, image: Image.Image, letterbox: Letterbox) -> Scene:
        if self.components.segmenter is None:
            raise ScenewrightError(f"{self.name} has no segmenter, so it cannot extract the scene of an image")
        output = self.components.segmenter(images_to_tensor([letterbox.fit_image(image)], self.device))
        labels, vocabulary = self.config.labels, self.config.attribute_vocabulary
        prediction = postprocess_panoptic(output, letterbox.canvas_size, labels, vocabulary, self.classes)
        return Scene(letterbox.crop_layers(prediction.layers), self.classes, prediction.attributes)

    def refine_instance_masks(self, picture: Picture) -> Scene:
        scene, size = super().refine_instance_masks(picture), picture.image.size
        if self.follows_outlines or not self.components.segmenter:
            return scene
        predicted = self.segment_image(picture.image, Letterbox.from_size(self.architecture, None, size))
        return replace(scene, layers=apply_instance_masks(scene.layers, predicted.layers.resize(*size)))

    def preprocess_layers(self, layers: SegmentationMaps, letterbox: Letterbox) -> SegmentationMaps:
        return fit_known_classes(layers, letterbox, self.components)

    def filter_attributes(self, attributes: InstanceAttributes) -> InstanceAttributes:
        return filter_known_attributes(attributes, self.components)

    @classmethod
    def from_directory(cls, directory: Path, name: str, device: torch.device, engine: str | None) -> Self:
        components = MakeASceneComponents.load(directory)
        if missing := ", ".join(components.config.missing_stages):
            raise ScenewrightError(f"{directory} cannot generate yet: train the stages {missing}, starting --from it")
        return cls(components.to(device), name, engine)

    @staticmethod
    def from_components(components: MakeASceneComponents, name: str, engine: str | None = None) -> MakeAScenePipeline:
        """Build the subclass that is registered for `components.config`, to generate from a dataset's captions."""
        pipeline_class: type[MakeAScenePipeline] = import_reference(get_model_kind(components.config).pipeline)
        components = replace(components, classes=add_instance_kinds(components.config, components.classes))
        return pipeline_class(components, name, engine).allow_unusable_prompts()

    @cached_property
    def fingerprint(self) -> str:
        checksum = zlib.crc32(self.config.model_dump_json().encode())
        for network in self.components.networks.values():
            for weight in network.parameters():
                checksum = zlib.crc32(weight.detach().cpu().contiguous().numpy().data, checksum)
        return f"{checksum:08x}"

    def get_info(self) -> dict[str, Any]:
        return build_model_info(
            self,
            self.config.kind,
            math.prod(self.architecture.get_scene_grid(self.architecture.grids[0])),
            classes=sorted(self.classes[label].name for label in self.config.labels),
            traits={name: list(values) for name, values in self.config.attribute_vocabulary.items()},
            words=sorted(word for word in self.components.text_tokenizer.accepted_words if word.isalnum()),
        )
