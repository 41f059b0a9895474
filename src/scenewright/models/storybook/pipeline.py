"""Make-A-Scene for a closed cast: the prompt's subjects are placed by rules, and a layout model completes them."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from scenewright.data.storybook.catalog import HAIRSTYLES
from scenewright.errors import format_names, warn
from scenewright.models.inpainting import downsample_mask
from scenewright.models.letterbox import Letterbox
from scenewright.models.make_a_scene.pipeline import MakeAScenePipeline
from scenewright.models.prompt_errors import build_unusable_prompt_error
from scenewright.models.request import (
    ATTRIBUTE_RNG_STREAM,
    LAYOUT_RNG_STREAM,
    GenerationRequest,
    ImageCondition,
    is_fully_labeled,
)
from scenewright.models.storybook import attribute_transfer
from scenewright.models.storybook.boxes.grid_boxes import GridBox, compute_grid_boxes, find_grid_boxes
from scenewright.models.storybook.components import get_layout_model
from scenewright.models.storybook.composition import compose_subjects
from scenewright.models.storybook.groups import PlacedSubject
from scenewright.models.storybook.layout_cache import LayoutCache, create_layout_decoder
from scenewright.models.storybook.layout_sampler import LayoutSampler
from scenewright.models.storybook.lexicon import BACKGROUND_WORDS, COUNTS, EMPTY_SCENE
from scenewright.models.storybook.placeholders import rasterize_placeholders
from scenewright.models.storybook.prompt_interpreter import PromptInterpreter
from scenewright.models.storybook.seam_repair import find_truncated_cells
from scenewright.models.storybook.subjects import MAX_SUBJECTS, Subject
from scenewright.models.validation import check_prompt
from scenewright.sampling.engines.onnx_decoder import OnnxDecoder
from scenewright.sampling.sampler import build_cfg_batch
from scenewright.scene.attributes import Attributes, CanvasScene, InstanceAttributes
from scenewright.scene.classes import IGNORE_LABEL
from scenewright.scene.instance_geometry import measure_instances
from scenewright.scene.layers import Array
from scenewright.text.base import list_content_words, warn_unknown_words

MAX_DRAWING_MEDIAN_ERROR = 11  # a model of many flat drawings is too uncertain about textures for its loss to show them


class StorybookPipeline(MakeAScenePipeline):
    def encode_prompt(self, text: str) -> Array:
        if (parsed := self._interpreter.parse_prompt(text)) is None:
            return super().encode_prompt(text)
        tokenizer = self.components.text_tokenizer
        effective_words = self._interpreter.build_subjects(parsed)[1] | COUNTS.keys() | parsed.expanded_words
        unknown_words = [word for word in tokenizer.tokenize(text, 0).unknown_words if word not in effective_words]
        warn_unknown_words(unknown_words, tokenizer.accepted_words)
        if inert_words := [word for word in parsed.inert_words if word not in effective_words]:
            warn(f"ignored words that the model cannot draw in this prompt: {format_names(inert_words)}")
        if (count := sum(mention.max_count or 1 for mention in parsed.mentions)) > MAX_SUBJECTS:
            warn(f"the prompt names {count} objects; the model adds at most {MAX_SUBJECTS}")
        return super().encode_prompt(" ".join(parsed.words))

    def check_prompt_usable(self, text: str) -> None:
        tokenizer, parsed = self.components.text_tokenizer, self._interpreter.parse_prompt(text)
        if parsed is None:
            super().check_prompt_usable(text)
        elif not parsed.is_usable and (words := list_content_words(tokenizer.normalize_words(text))):
            usable_words = tokenizer.words & {*self._interpreter.kind_by_noun, *BACKGROUND_WORDS}
            raise build_unusable_prompt_error(self.name, words, tokenizer.accepted_words, usable_words)

    def complete_scenes(self, requests: Sequence[GenerationRequest]) -> list[ImageCondition]:
        """Add the instances that the prompt names. The transformer then adds only the background."""
        scenes = [self.add_instances(request) for request in requests]
        backgrounds = self.complete_backgrounds([*map(self._build_background_request, requests, scenes, strict=True)])
        conditions = []
        for request, scene, background in zip(requests, scenes, backgrounds, strict=True):
            # A background that was completed around the instances already has them.
            layers = background if background.instances.any() else scene.layers.composite_over(background)
            completed = self.sample_attributes(request, scene._replace(layers=layers), {})
            conditions.append(ImageCondition(request, completed))
        return conditions

    def _build_background_request(self, request: GenerationRequest, scene: CanvasScene) -> GenerationRequest:
        """Without a sketch, ask for an empty scene: its horizon is not interrupted, and composed rows lie below it."""
        parsed = self._interpreter.parse_prompt(request.text)
        is_sketched = bool(request.partial_scene.layers.count_class_pixels())
        if is_sketched or not parsed or parsed.has_learned_words or parsed.is_empty:
            return request._replace(sketch=scene)
        tokens = self.components.text_encoder.encode(" ".join([EMPTY_SCENE, *parsed.background_words]))
        return request._replace(prompt=build_cfg_batch(tokens.tolist()))

    def add_instances(self, request: GenerationRequest) -> CanvasScene:
        """Add instances to the unlabeled area of the request's sketch."""
        layers, attributes = scene = request.partial_scene
        if is_fully_labeled(layers):
            return scene
        is_content = request.letterbox.fit_mask(np.ones(request.letterbox.content_size[::-1], bool))
        is_free, rng = (layers.labels == IGNORE_LABEL) & is_content, request.create_rng(LAYOUT_RNG_STREAM)
        parsed = self._interpreter.parse_prompt(request.text)
        if parsed is None or parsed.has_learned_words or parsed.is_empty:  # the layout model may add any object
            existing = [*find_grid_boxes(self.config, CanvasScene(layers, {}), request.grid).values()]
            boxes = self._create_sampler(request).sample_boxes(existing, ~downsample_mask(~is_free, request.grid), rng)
            stride = self.architecture.image_tokenizer.backbone.stride
            squares = [(box.label, [stride * x for x in (box.left, box.top, box.size, box.size)], "") for box in boxes]
            return CanvasScene(rasterize_placeholders(layers, squares), attributes)
        missing = self._interpreter.list_missing_subjects(parsed, measure_instances(*scene))
        placed = compose_subjects(missing, self._interpreter.get_aspect_ratio, is_free, parsed.place, rng)
        self._warn_omitted_subjects(missing, placed)
        added = {key: item.attributes for key, item in enumerate(placed, start=int(layers.instances.max()) + 1)}
        labels = [self.classes.get_label(item.subject.asset.classes[0]) for item in placed]
        placeholders = [
            (label, item.box, item.attributes.get("facing", "")) for label, item in zip(labels, placed, strict=True)
        ]
        return CanvasScene(rasterize_placeholders(layers, placeholders), {**attributes, **added})

    def _warn_omitted_subjects(self, subjects: Sequence[Subject], placed: Sequence[PlacedSubject]) -> None:
        min_extent = self.conditioner.instances.min_extent
        visible = [item.subject for item in placed if max(item.box.width, item.box.height) >= min_extent]
        if omitted := [x.kind for x in subjects if not (x in visible or x.is_prop or x.is_optional)]:
            warn(f"the image has no room for: {format_names(omitted)}")

    def sample_attributes(
        self, request: GenerationRequest, scene: CanvasScene, preferred: InstanceAttributes
    ) -> CanvasScene:
        """Complete each instance's attributes. `preferred` ones are kept if they suit the prompt."""
        parsed, rng = self._interpreter.parse_prompt(request.text), request.create_rng(ATTRIBUTE_RNG_STREAM)
        measured = measure_instances(*scene)
        instances = self._interpreter.assign_attributes(parsed, measured, preferred) if parsed else measured
        boxes = compute_grid_boxes(self.config, instances, scene.layers.size, request.grid)
        masks, preferences = [instances[key].shape_mask for key in boxes], [preferred.get(key, {}) for key in boxes]
        sampled = self._create_sampler(request).sample_attributes([*boxes.values()], rng, masks, preferences)
        return scene._replace(attributes={key: box.attributes for key, box in zip(boxes, sampled, strict=True)})

    def transfer_attributes(
        self, request: GenerationRequest, old: CanvasScene, new: CanvasScene, mask: Array, keep_all: bool
    ) -> tuple[CanvasScene, CanvasScene]:
        sample_attributes = partial(self.sample_attributes, request)
        return attribute_transfer.transfer_attributes(old, new, mask, sample_attributes, keep_all)

    def cast(self, description: str, seed: int = 0) -> tuple[str, Attributes]:
        check_prompt(description)
        parsed = self._interpreter.parse_prompt(description)
        if parsed and not (parsed.has_subject or parsed.has_learned_words):
            return super().cast(description, seed)
        self.check_prompt_usable(description)
        request = self.build_request(description, Letterbox.from_size(self.architecture, None, None), seed)
        sampler, rng = self._create_sampler(request), request.create_rng(ATTRIBUTE_RNG_STREAM)
        if parsed and parsed.has_subject:  # "a girl with a kite" is not the kite
            subject = self._interpreter.build_subjects(parsed)[0][0]
            label, side = self.classes.get_label(subject.asset.classes[0]), self.architecture.box_sizes[-2:][0]
            boxes = [GridBox(label, side, 0, request.grid[0] - side, subject.defaults | subject.attributes)]
        else:
            boxes = sampler.sample_boxes([], np.ones(request.grid, bool), rng)
        if boxes := sampler.sample_attributes(boxes[:1], rng):
            return self.classes[boxes[0].label].name, boxes[0].attributes
        return super().cast(description, seed)

    def inpaint_tokens(
        self, request: GenerationRequest, scene: CanvasScene, tokens: Array, mask: Array
    ) -> tuple[Array, Array]:
        """Also resample the background cells right of `mask` where a detail would be truncated."""
        is_stuff = ~downsample_mask(scene.layers.instances > 0, request.grid)
        widened = mask | (find_truncated_cells(mask, tokens, after_sampling=False) & is_stuff)
        new_tokens = super().inpaint_tokens(request, scene, tokens, widened)[0]
        truncated = find_truncated_cells(mask, new_tokens, after_sampling=True)
        if (truncated := truncated & is_stuff & np.roll(is_stuff, 1, 1) & ~widened).any():
            new_tokens = super().inpaint_tokens(request, scene, new_tokens, truncated)[0]
        return new_tokens, widened | (new_tokens != tokens)

    @property
    def max_domain_error(self) -> float:
        return MAX_DRAWING_MEDIAN_ERROR if self.config.drawings else super().max_domain_error

    @cached_property
    def _interpreter(self) -> PromptInterpreter:
        return PromptInterpreter(self.config, self.classes, self.components.text_tokenizer)

    def _create_sampler(self, request: GenerationRequest) -> LayoutSampler:
        network, temperature = get_layout_model(self.components), self.architecture.sampling.scene_temperature
        cache = LayoutCache(network, self._layout_decoder)
        parsed, names = self._interpreter.parse_prompt(request.text), self._interpreter.attribute_names
        # Every class but person has a default kind, and a costume must be named.
        unnamed = HAIRSTYLES.keys() & names.keys() if parsed and not parsed.has_learned_words else set()
        return LayoutSampler(network, request.prompt[0].tolist(), request.grid, temperature, cache, names, unnamed)

    @cached_property
    def _layout_decoder(self) -> OnnxDecoder:
        return create_layout_decoder(get_layout_model(self.components))
