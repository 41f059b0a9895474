"""The public interface of a model, and the implementation shared by all models that generate tokens from a scene."""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from scenewright.errors import ScenewrightError, warn
from scenewright.models.batching import generate_in_batches
from scenewright.models.editing import edit_picture
from scenewright.models.extraction import extract_picture
from scenewright.models.letterbox import Letterbox
from scenewright.models.model_directory import SceneUnsupportedError
from scenewright.models.output import Picture
from scenewright.models.request import GenerationOutput, GenerationRequest, ImageCondition, is_fully_labeled
from scenewright.models.validation import (
    Size,
    build_seed_range,
    check_prompt,
    check_request,
    check_type,
    zip_batch_arguments,
)
from scenewright.networks.config import GridShape, ModelConfig, StageRecord, TokenModelConfig
from scenewright.networks.preprocessing import images_to_tensor
from scenewright.networks.scene_transformer import AutoregressiveModel
from scenewright.networks.vq.model import VQModel
from scenewright.sampling.engines.engine import MASK_TOKEN_ID
from scenewright.sampling.engines.selection import select_engine
from scenewright.sampling.sampler import Sampler
from scenewright.scene.attributes import Attributes, CanvasScene, InstanceAttributes
from scenewright.scene.classes import ClassList, Kinds
from scenewright.scene.layers import Array, SegmentationMaps
from scenewright.scene.scene import Scene

SCENE_DESCRIPTION = "a Scene, from Scene.open(path) or Scene.from_label_map(path, labels)"
IMAGE_DESCRIPTION = "a PIL image, from PIL.Image.open(path)"


class Pipeline(ABC):
    """What `load` returns."""

    directory: Path | None = None  # from which it was loaded

    def __init__(self, name: str, config: ModelConfig, history: Sequence[StageRecord]) -> None:
        self.name, self.config, self.history = name, config, history

    @classmethod
    @abstractmethod
    def from_directory(cls, directory: Path, name: str, device: torch.device, engine: str | None) -> Pipeline: ...

    @abstractmethod
    def get_info(self) -> dict[str, Any]:
        """Return the model's size and vocabulary."""

    @abstractmethod
    def generate_many(
        self,
        text: str,
        count: int,
        *,
        scene: Scene | None = None,
        seed: int | None = None,
        size: int | Size | None = None,
        guidance: float | None = None,
    ) -> Iterator[Picture]:
        """Yield the results of `generate` for `count` consecutive seeds from `seed`, in order."""

    def generate(
        self,
        text: str,
        *,
        scene: Scene | None = None,
        seed: int | None = None,
        size: int | Size | None = None,
        guidance: float | None = None,
    ) -> Picture:
        """Generate an image. A model with scenes samples `scene`, or whatever part of it is unlabeled.

        `size` is the longer side or a (width, height), in pixels. The default is the model's native size, in the aspect
        ratio of `scene`. Any input that is dropped is reported as a `ScenewrightWarning`.
        """
        return next(self.generate_many(text, 1, scene=scene, seed=seed, size=size, guidance=guidance))

    def generate_batch(
        self,
        texts: Sequence[str],
        *,
        scenes: Sequence[Scene | None] | None = None,
        seeds: Sequence[int | None] | None = None,
        sizes: Sequence[int | Size | None] | None = None,
        guidances: Sequence[float | None] | None = None,
    ) -> Iterator[Picture]:
        """Yield the result of `generate` for each of `texts`, in order. Each option has one value for each text.

        Only a few images are in memory at a time, and `scenes` is indexed as they are needed, so it may load lazily.
        """
        return self._generate_rows(
            zip_batch_arguments(texts, scenes=scenes, seeds=seeds, sizes=sizes, guidances=guidances), len(texts)
        )

    def _generate_rows(self, rows: Iterator[tuple[Any, ...]], count: int) -> Iterator[Picture]:
        for text, scene, seed, size, guidance in rows:
            yield self.generate(text, scene=scene, seed=seed, size=size, guidance=guidance)

    @abstractmethod
    def edit(
        self,
        picture: Picture,
        *,
        text: str | None = None,
        scene: Scene | None = None,
        mask: Image.Image | None = None,
        seed: int | None = None,
        guidance: float | None = None,
    ) -> Picture: ...

    @abstractmethod
    def extract(self, image: Image.Image) -> Picture:
        """Convert any image to a `Picture` that `edit` accepts."""

    def require_scenes(self) -> ScenePipeline:
        """Return this model if it is conditioned on scenes, or raise `SceneUnsupportedError`."""
        raise SceneUnsupportedError(self.name)


class ScenePipeline(Pipeline):
    """A model that generates image tokens from a prompt and a scene. It is thread-safe.

    A subclass implements the steps, on a canvas of the model's own size. This class validates input, letterboxes it,
    and builds the public methods from those steps.
    """

    classes: ClassList
    architecture: TokenModelConfig
    transformer: AutoregressiveModel
    image_tokenizer: VQModel
    max_scale = 1  # of the decoded image, relative to the canvas
    can_sample_scenes = False
    follows_outlines = True  # false if an instance is drawn in its box, whatever its mask
    rejects_unusable_prompts = True

    def __init__(self, name: str, config: ModelConfig, history: Sequence[StageRecord], engine: str | None) -> None:
        super().__init__(name, config, history)
        self.device = next(self.transformer.parameters()).device
        self._engine_factory, self._sampler_lock = select_engine(engine, self.device), threading.Lock()
        self._sampler: Sampler | None = None

    # Generation: validate each request, then call `run_batch` on batches of them.

    def generate_many(
        self,
        text: str,
        count: int,
        *,
        scene: Scene | None = None,
        seed: int | None = None,
        size: int | Size | None = None,
        guidance: float | None = None,
    ) -> Iterator[Picture]:
        first = self._prepare_request(text, scene, seed, size, guidance, count)
        items = ((first._replace(seed=seed), scene) for seed in range(first.seed, first.seed + count))
        return generate_in_batches(self, items, count)

    def _generate_rows(self, rows: Iterator[tuple[Any, ...]], count: int) -> Iterator[Picture]:
        items = ((self._prepare_request(text, scene, *options), scene) for text, scene, *options in rows)
        return generate_in_batches(self, items, count)

    def run_batch(self, requests: Sequence[GenerationRequest]) -> list[GenerationOutput]:
        """Generate a batch of images: complete each scene, sample the image tokens, and decode them."""
        conditions = self.complete_scenes(requests)
        image_tokens = self.sample_image_tokens(conditions)
        return [
            GenerationOutput(scene, tokens, self.decode_image(tokens, scene, request.letterbox.scale))
            for (request, scene, *_), tokens in zip(conditions, image_tokens, strict=True)
        ]

    def _prepare_request(
        self,
        text: str,
        scene: Scene | None,
        seed: int | None,
        size: int | Size | None = None,
        guidance: float | None = None,
        count: int = 1,
    ) -> GenerationRequest:
        self._check_inputs(text, scene)
        letterbox = Letterbox.from_size(self.architecture, scene.size if scene else None, size)
        request = self.build_request(text, letterbox, seed, guidance, count)
        width, height = (side * self.max_scale for side in letterbox.content_size)
        if letterbox.output_size[0] > width + self.max_scale:
            warn(f"the model's largest size in this aspect ratio is {width}x{height}; the image was resampled")
        return request._replace(sketch=self.preprocess_scene(scene, letterbox) if scene else None)

    def _check_inputs(self, text: str, scene: Scene | None) -> None:
        """A labeled scene is enough to generate from, so with one an unusable prompt gets only a warning."""
        check_prompt(text)
        check_type("scene", scene, Scene | None, SCENE_DESCRIPTION)
        if self.rejects_unusable_prompts and not (scene and scene.shares()):
            self.check_prompt_usable(text)

    def build_request(
        self, text: str, letterbox: Letterbox, seed: int | None, guidance: float | None = None, count: int = 1
    ) -> GenerationRequest:
        """Validate the options for `count` images, and return the request for the first."""
        check_request(text, seed, count, guidance)
        guidance = self.architecture.sampling.guidance if guidance is None else guidance
        return GenerationRequest(self.encode_prompt(text), letterbox, build_seed_range(seed, count)[0], guidance, text)

    def preprocess_scene(self, scene: Scene, letterbox: Letterbox) -> CanvasScene:
        """Fit `scene` to the canvas, with only the classes and attributes that the model knows."""
        layers = self.preprocess_layers(scene.remap_classes(self.classes).layers, letterbox)
        return CanvasScene(layers, self.filter_attributes(scene.looks))

    def build_picture(self, request: GenerationRequest, sketch: Scene | None, output: GenerationOutput) -> Picture:
        scene = request.letterbox.crop_scene(output.scene.layers, self.classes, sketch)
        image, tokens = request.letterbox.crop_image(output.image), tuple(map(tuple, output.tokens.tolist()))
        settings = request.text, request.seed, request.guidance, self.name
        return Picture(image, scene, *settings, tokens, output.scene.attributes)

    # The steps that a subclass implements or extends, in the order of generation.

    def check_prompt_usable(self, text: str) -> None:
        """Raise `ScenewrightError` if `text` has content words, but none that the model can draw."""

    @abstractmethod
    def encode_prompt(self, text: str) -> Array: ...

    def preprocess_layers(self, layers: SegmentationMaps, letterbox: Letterbox) -> SegmentationMaps:
        return letterbox.fit_layers(layers)

    @abstractmethod
    def filter_attributes(self, attributes: InstanceAttributes) -> InstanceAttributes:
        """Drop the attributes that the model does not know, with a warning."""

    def complete_scenes(self, requests: Sequence[GenerationRequest]) -> list[ImageCondition]:
        """Return a scene that suits each request's prompt and sketch."""
        pairs = zip(requests, self.complete_backgrounds(requests), strict=True)
        return [ImageCondition(request, request.partial_scene._replace(layers=layers)) for request, layers in pairs]

    def complete_backgrounds(self, requests: Sequence[GenerationRequest]) -> list[SegmentationMaps]:
        """Label the unlabeled pixels of each request's sketch with stuff classes, as far as the model can."""
        sketches = [request.partial_scene.layers for request in requests]
        return [layers.fill_unlabeled() if is_fully_labeled(layers) else layers for layers in sketches]

    @abstractmethod
    def sample_image_tokens(self, conditions: Sequence[ImageCondition]) -> list[Array]:
        """Return [h, w] tokens for each of `conditions`."""

    @abstractmethod
    def decode_image(self, tokens: Array, scene: CanvasScene, scale: int = 1) -> Image.Image:
        """Decode [h, w] tokens to the canvas, at `scale` or more, up to `max_scale`."""

    # Editing and extraction, with the steps that `editing.py` and `extraction.py` call.

    def edit(
        self,
        picture: Picture,
        *,
        text: str | None = None,
        scene: Scene | None = None,
        mask: Image.Image | None = None,
        seed: int | None = None,
        guidance: float | None = None,
    ) -> Picture:
        """Return a copy of `picture` in which only what `scene` changes and what `mask` covers is regenerated.

        A new `text` without `mask` regenerates all of it, with the same scene and by default the same seed.
        """
        check_type("picture", picture, Picture, "a Picture, from Picture.open(path) or model.extract(image)")
        check_type("scene", scene, Scene | None, SCENE_DESCRIPTION)
        check_type("mask", mask, Image.Image | None, IMAGE_DESCRIPTION)
        if text is None and scene is None and mask is None:
            raise ScenewrightError("an edit needs a new text, a new scene or a mask")
        if text is not None and text != picture.text:
            self._check_inputs(text, None)
        letterbox = Letterbox.from_size(self.architecture, None, picture.image.size)
        scene, text = scene or picture.scene, picture.text if text is None else text
        is_global = text != picture.text and mask is None
        seed = picture.seed if is_global and seed is None else seed
        request = self.build_request(text, letterbox, seed, picture.guidance if guidance is None else guidance)
        return edit_picture(self, picture, request, scene, mask, is_global)

    def extract(self, image: Image.Image) -> Picture:
        """Segment and tokenize `image`, so that `edit` accepts it. An image outside the model's domain is an error."""
        check_type("image", image, Image.Image, IMAGE_DESCRIPTION)
        return extract_picture(self, image)

    def transfer_attributes(
        self, request: GenerationRequest, old: CanvasScene, new: CanvasScene, mask: Array, keep_all: bool
    ) -> tuple[CanvasScene, CanvasScene]:
        """Return an edit's two scenes with complete attributes, if the model samples them. `mask` is [H, W]."""
        return old, new

    @abstractmethod
    def compute_edit_mask(self, grid: GridShape, old: CanvasScene, new: CanvasScene) -> Array:
        """Return the [h, w] tokens whose conditioning differs, with a margin around changed boundaries."""

    def inpaint_tokens(
        self, request: GenerationRequest, scene: CanvasScene, tokens: Array, mask: Array
    ) -> tuple[Array, Array]:
        """Resample the [h, w] `tokens` under `mask`. Return the new tokens, and the mask of those resampled."""
        known_tokens = None if mask.all() else np.where(mask, MASK_TOKEN_ID, tokens)
        return self.sample_image_tokens([ImageCondition(request, scene, known_tokens=known_tokens)])[0], mask

    @abstractmethod
    def segment_image(self, image: Image.Image, letterbox: Letterbox) -> Scene: ...

    def is_in_domain(self, canvas: Image.Image, tokens: Array, scene: CanvasScene, letterbox: Letterbox) -> bool:
        """Whether `canvas`, with its [h, w] `tokens` and its `scene`, resembles the model's training images."""
        return True

    @torch.no_grad()
    def encode_image(self, canvas: Image.Image) -> Array:
        """Return [h, w] tokens."""
        return self.image_tokenizer.encode(images_to_tensor([canvas], self.device))[0].cpu().numpy()

    # The rest of the public interface, and the sampler.

    def plan(self, text: str, *, scene: Scene | None = None, seed: int | None = None) -> Scene:
        """Return the complete scene that `generate` would use, with every instance's attributes fixed."""
        request = self._prepare_request(text, scene, seed)
        layers, attributes = self.complete_scenes([request])[0].scene
        return replace(request.letterbox.crop_scene(layers, self.classes, scene), looks=attributes)

    def cast(self, description: str, seed: int = 0) -> tuple[str, Attributes]:
        """Return the class and attributes of a character such as "a girl with red hair", for use in any scene."""
        raise ScenewrightError(f"{self.name} knows no character like {description!r}; see `scenewright info`")

    @property
    def kinds(self) -> Kinds:
        """The class and attributes of each kind that has no class of its own, such as "rabbit", by casefolded name."""
        return self.classes.kinds

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A checksum of the weights and the config."""

    def refine_instance_masks(self, picture: Picture) -> Scene:
        """Return the scene of a generated image at the image's size, with each instance's mask as generated."""
        return Scene(picture.scene.layers.resize(*picture.image.size), self.classes, picture.looks)

    def get_max_native_size(self, scene: Scene) -> int:
        """Return the largest `size` at which `scene` is generated without resampling."""
        return max(Letterbox.from_size(self.architecture, scene.size, None).content_size) * self.max_scale

    def allow_unusable_prompts(self) -> Self:
        """Return a view of this model that only warns about such a prompt, for generating from a dataset's captions."""
        view = copy.copy(self)
        view.rejects_unusable_prompts = False
        return view

    def disable_outline_roughening(self) -> Self:
        """Return a view of this model that keeps each outline where the scene has it, so that the scene is a label."""
        return self

    def require_scenes(self) -> Self:
        return self

    def warm_up(self) -> None:
        """Build the inference engine now, instead of for the first image."""
        self.sampler  # noqa: B018

    @property
    def sampler(self) -> Sampler:
        with self._sampler_lock:
            self._sampler = self._sampler or Sampler(self.transformer, self._engine_factory)
            return self._sampler

    def _to_tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)
