"""Model architecture configs. Importing them does not import torch."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Final, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from scenewright.errors import ScenewrightError
from scenewright.scene.attributes import MAX_ATTRIBUTES, Attributes
from scenewright.scene.classes import FACE_PARTS, HUMAN_PARTS

MODEL_VERSION: Final = 2  # of a Make-A-Scene model directory; docs/formats.md lists the differences

GridShape = tuple[int, int]  # rows and columns of tokens
AspectRange = tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # the minimum, median and maximum of width / height

FeatureDim = Annotated[int, Field(gt=0, le=65_536)]
LayerCount = Annotated[int, Field(ge=0, le=256)]
SideLength = Annotated[int, Field(gt=0, le=256)]


class BaseConfig(BaseModel):
    """A frozen config that rejects unknown keys. A field with an alias is stored in files under that alias."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True
    )

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Reject keys of `update` that are not field names, such as aliases, which pydantic would silently ignore."""
        if unknown_keys := sorted((update or {}).keys() - type(self).model_fields.keys()):
            raise ValueError(f"update has keys that are not fields of {type(self).__name__}: {unknown_keys}")
        return super().model_copy(update=update, deep=deep)


def optional_field[T](default: T) -> T:
    """A field that is serialized only if it differs from `default`, so files that lack it keep their digests."""
    return Field(default, exclude_if=lambda value: value == default)


class PatchMlpConfig(BaseConfig):
    """Runs at 1x and 2x the token grid's resolution. Without `use_depthwise_conv`, a token sees only its patch."""

    kind: Literal["fast"] = "fast"
    stride: Annotated[SideLength, Field(multiple_of=2)]
    width: FeatureDim
    fine_width: FeatureDim
    encoder_blocks: LayerCount
    decoder_blocks: LayerCount
    fine_blocks: LayerCount
    use_depthwise_conv: Annotated[bool, Field(alias="context")] = False
    decoder_width: FeatureDim | None = optional_field(None)  # on the token grid; by default `width`

    @property
    def patch_size(self) -> int:
        """Pixels per cell of the decoder's last feature map, along one side."""
        return self.stride // 2


class ConvBackboneConfig(BaseConfig):
    """A convolutional backbone for photos. Each further width halves (encoder) or doubles (decoder) the resolution."""

    kind: Literal["conv"] = "conv"
    encoder_widths: tuple[FeatureDim, ...] = Field(min_length=1, max_length=6)  # from a quarter of the resolution
    encoder_blocks: LayerCount  # on the token grid
    decoder_widths: tuple[FeatureDim, ...] = Field(min_length=1, max_length=8)  # from the token grid
    decoder_blocks: tuple[LayerCount, ...]  # for each of `decoder_widths`
    guided_upsampling: bool = optional_field(False)  # upsample along the scene's edges, and add noise for texture

    @model_validator(mode="after")
    def _validate_levels(self) -> Self:
        if len(self.decoder_blocks) != len(self.decoder_widths) or not self.patch_size:
            raise ValueError(
                f"decoder_widths={self.decoder_widths} needs one entry of decoder_blocks={self.decoder_blocks} for"
                f" each level, and must not upsample beyond the encoder's stride of {self.stride}"
            )
        return self

    @property
    def stride(self) -> int:
        return 2 << len(self.encoder_widths)

    @property
    def patch_size(self) -> int:
        return self.stride >> (len(self.decoder_widths) - 1)

    @property
    def width(self) -> int:
        return self.decoder_widths[0]

    @property
    def fine_width(self) -> int:
        return self.decoder_widths[-1]


class VqganConfig(BaseConfig):
    """The paper's layout: one level for each channel multiplier, halving the resolution in between."""

    kind: Literal["vqgan"] = "vqgan"
    width: Annotated[FeatureDim, Field(multiple_of=32)] = 128
    multipliers: tuple[SideLength, ...] = Field(min_length=1, max_length=8)
    blocks: LayerCount = 2
    latent_width: FeatureDim = 256

    @property
    def stride(self) -> int:
        return int(2 ** (len(self.multipliers) - 1))


class FsqConfig(BaseConfig):
    """Finite scalar quantization: a code has one digit for each entry of `levels`."""

    kind: Literal["scalar"] = "scalar"
    levels: tuple[Annotated[int, Field(ge=2, le=64)], ...] = Field(min_length=1, max_length=16)

    @property
    def size(self) -> int:
        return math.prod(self.levels)

    @property
    def width(self) -> int:
        return len(self.levels)


class CodebookConfig(BaseConfig):
    """The paper's learned codebook."""

    kind: Literal["vector"] = "vector"
    size: FeatureDim
    width: FeatureDim = 256
    l2_normalize: Annotated[bool, Field(alias="unit")] = False  # applies to both latents and codebook entries


class VQModelConfig(BaseConfig):
    backbone: PatchMlpConfig | ConvBackboneConfig | VqganConfig = Field(discriminator="kind")
    quantizer: Annotated[FsqConfig | CodebookConfig, Field(alias="codes")] = Field(discriminator="kind")


class TransformerConfig(BaseConfig):
    """`gpt3` blocks have LayerNorm, GELU, biases and learned positions; `llama` blocks RMSNorm, SwiGLU and RoPE."""

    block_type: Annotated[Literal["gpt3", "llama"], Field(alias="style")]
    num_layers: Annotated[LayerCount, Field(alias="layers")]
    hidden_size: Annotated[FeatureDim, Field(alias="width")]
    num_heads: Annotated[SideLength, Field(alias="heads")]
    num_kv_heads: Annotated[SideLength, Field(alias="kv_heads")]
    head_dim: Annotated[FeatureDim, Field(multiple_of=8, alias="head_width")]
    intermediate_size: Annotated[FeatureDim, Field(alias="hidden_width")]
    qk_norm: bool = False
    # Indices of the layers after the first whose input also receives conditioning features.
    conditioning_layers: Annotated[tuple[LayerCount, ...], Field(alias="joins")] = ()

    @property
    def input_size(self) -> int:
        return self.hidden_size * (1 + len(self.conditioning_layers))

    @model_validator(mode="after")
    def _validate_head_counts(self) -> Self:
        if self.num_heads % self.num_kv_heads:
            raise ValueError(f"heads={self.num_heads} must be a multiple of kv_heads={self.num_kv_heads}")
        return self


class FeatureGridConfig(BaseConfig):
    """Each drawing has `size` x `size` x `channels` features. A token samples them at `samples` x `samples` points."""

    size: Annotated[SideLength, Field(ge=2)]
    channels: Annotated[SideLength, Field(ge=2)]
    samples: Annotated[SideLength, Field(multiple_of=2)]


class DrawingConfig(BaseConfig):
    transformer: FeatureGridConfig
    decoder: FeatureGridConfig | None = None


class SpatialConditioningConfig(BaseConfig):
    """Scene features added by position, which the paper does not have. `box_sizes` are in image tokens."""

    width: FeatureDim
    box_sizes: tuple[Annotated[int, Field(gt=0, le=64)], ...] = Field(max_length=7)
    box_width: FeatureDim | None = 64  # None for a model without box features
    # Disable if an instance's box determines its shape: the features then encode the background behind it.
    use_instance_masks: Annotated[bool, Field(alias="outlines")] = True
    decoder_box_width: FeatureDim | None = None  # condition the image decoder on box embeddings of this size
    decoder_scene: bool = False  # or on the class map, which gives each class its own texture and a sharp edge
    # Image positions also receive the prompt's words, and the unconditional branch of guidance gets a blank scene map.
    # On photos, a small transformer otherwise continues the colors of earlier tokens, and ignores both inputs.
    joint_guidance: bool = optional_field(False)
    # Feature grids for boxes of any size, in place of embeddings for the squares of `box_sizes`.
    drawings: DrawingConfig | None = optional_field(None)

    @model_validator(mode="after")
    def _validate_decoder_conditioning(self) -> Self:
        if sum(map(bool, (self.decoder_box_width, self.decoder_scene, self.drawings and self.drawings.decoder))) > 1:
            raise ValueError("decoder_box_width, decoder_scene and drawings.decoder are mutually exclusive")
        if self.box_width is None and (self.box_sizes or self.decoder_box_width or self.drawings):
            raise ValueError("box_sizes, decoder_box_width and drawings require box_width, got null")
        return self


class UpsamplerConfig(BaseConfig):
    """An additional image decoder stage, which doubles the width and height."""

    width: FeatureDim
    blocks: LayerCount


class SamplingConfig(BaseConfig):
    """A model's default sampling parameters. The paper's are in appendix A.3."""

    guidance: float = Field(default=5.0, ge=0)
    temperature: float = Field(default=1.0, ge=0)
    scene_temperature: float = Field(default=1.0, ge=0)
    # The top rows of scene tokens to sample without guidance. It suppresses what is likely under any prompt: the sky.
    unguided_scene_rows: LayerCount = optional_field(0)
    # With `joint_guidance`, how far the unconditional branch moves from the scene's features towards a blank scene's.
    # At 1 each class's usual color overrides the prompt's light, and at 0 the classes fade into each other.
    scene_guidance_fraction: Annotated[float, Field(ge=0, le=1)] = optional_field(1.0)


class TokenModelConfig(BaseConfig):
    """The fields shared by all models that generate image tokens."""

    grids: tuple[tuple[SideLength, SideLength], ...] = Field(min_length=1)
    max_text_length: Annotated[FeatureDim, Field(alias="text_tokens")]
    image_tokenizer: VQModelConfig
    transformer: TransformerConfig
    sampling: SamplingConfig = SamplingConfig()

    def get_image_size(self, grid: GridShape) -> tuple[int, int]:
        """Width and height in pixels."""
        stride = self.image_tokenizer.backbone.stride
        return grid[1] * stride, grid[0] * stride

    def find_nearest_grid(self, width: int, height: int) -> GridShape:
        return min(self.grids, key=lambda grid: abs(math.log(grid[1] / grid[0] * height / width)))


class ArchitectureConfig(TokenModelConfig):
    """The dataset-independent part of a Make-A-Scene model's config."""

    scene_pixels_per_token: Annotated[SideLength, Field(alias="map_cell")]
    scene_tokenizer: VQModelConfig
    spatial_conditioning: Annotated[SpatialConditioningConfig | None, Field(alias="features")] = None
    layout_model: Annotated[TransformerConfig | None, Field(alias="director")] = None
    upsampler: Annotated[UpsamplerConfig | None, Field(alias="large_decoder")] = None
    refiner: UpsamplerConfig | None = optional_field(None)
    segmenter: PatchMlpConfig | None = None

    @model_validator(mode="after")
    def _validate_compatibility(self) -> Self:
        scene_stride, image_stride = self.scene_tokenizer.backbone.stride, self.image_tokenizer.backbone.stride
        sides, scale = [side for grid in self.grids for side in grid], self.scene_pixels_per_token
        if any(side * scale % scene_stride for side in sides):
            raise ValueError(f"grids={self.grids} x map_cell={scale} must be multiples of the stride, {scene_stride}")
        if max(self.box_sizes, default=0) > min(sides):
            raise ValueError(f"box_sizes={self.box_sizes} exceeds the smallest token grid side, {min(sides)}")
        if self.transformer.block_type == "gpt3" and len(self.grids) > 1:
            raise ValueError(f"style=gpt3 has learned positions and supports one grid, got grids={self.grids}")
        if self.layout_model and not (self.box_sizes and self.layout_model.block_type == "llama"):
            raise ValueError("director requires features.box_sizes and director.style=llama")
        if self.segmenter and self.segmenter.stride != image_stride:
            raise ValueError(f"segmenter.stride={self.segmenter.stride} must be the image tokenizer's, {image_stride}")
        if (self.upsampler or self.has_decoder_conditioning) and self.image_tokenizer.backbone.kind == "vqgan":
            raise ValueError("large_decoder and decoder conditioning need a backbone of kind fast or conv, got vqgan")
        if self.refiner and not self.upsampler:
            raise ValueError("refiner requires large_decoder, whose output it reads")
        if self.drawings and self.drawings.decoder and (kind := self.image_tokenizer.backbone.kind) != "fast":
            raise ValueError(f"drawings.decoder needs a backbone of kind fast, got {kind}")
        return self

    @property
    def use_joint_guidance(self) -> bool:
        return self.spatial_conditioning is not None and self.spatial_conditioning.joint_guidance

    @property
    def use_instance_masks(self) -> bool:
        return self.spatial_conditioning is None or self.spatial_conditioning.use_instance_masks

    @property
    def required_stages(self) -> dict[str, bool]:
        """Map each stage that trains a network from scratch to whether the architecture has that network."""
        stages = {"scene": True, "image": True, "transformer": True, "director": bool(self.layout_model)}
        stages |= {"extract": bool(self.segmenter), "decoder": self.has_decoder_conditioning}
        return stages | {"enlarge": bool(self.upsampler), "refine": bool(self.refiner)}

    @property
    def max_scale(self) -> int:
        """The size of the largest decoded image, relative to the canvas."""
        return 4 if self.refiner else 2 if self.upsampler else 1

    @property
    def has_boxes(self) -> bool:
        return bool(self.spatial_conditioning and self.spatial_conditioning.box_width)

    @property
    def box_sizes(self) -> tuple[int, ...]:
        return self.spatial_conditioning.box_sizes if self.spatial_conditioning else ()

    @property
    def drawings(self) -> DrawingConfig | None:
        return self.spatial_conditioning.drawings if self.spatial_conditioning else None

    @property
    def has_decoder_conditioning(self) -> bool:
        spatial = self.spatial_conditioning
        if self.drawings and self.drawings.decoder:
            return True
        return bool(spatial and (spatial.decoder_box_width or spatial.decoder_scene))

    def get_scene_grid(self, grid: GridShape) -> GridShape:
        stride = self.scene_tokenizer.backbone.stride
        return grid[0] * self.scene_pixels_per_token // stride, grid[1] * self.scene_pixels_per_token // stride

    def get_scene_map_size(self, grid: GridShape) -> tuple[int, int]:
        """Return the width and height of the scene map that is input to the networks."""
        return grid[1] * self.scene_pixels_per_token, grid[0] * self.scene_pixels_per_token


class StageRecord(BaseConfig):
    """A completed training stage."""

    stage: str
    steps: int
    minutes: float
    training_size: Annotated[int, Field(alias="pictures")]
    validation_size: Annotated[int, Field(alias="held_out")] = 0
    seed: int
    hardware: str


class ModelConfig(BaseConfig):
    """A model's `config.json`. Subclasses declare all fields, since their order is part of the fingerprint."""

    @property
    @abstractmethod
    def registry_key(self) -> str:
        """The model's entry in `models.registry.MODEL_KINDS`."""

    @property
    def known_labels(self) -> Sequence[int] | None:
        """The labels that the model was trained on, or None for all of its class list."""
        return None

    @property
    def has_class_file(self) -> bool:
        """Whether the model has its own class list. Otherwise it uses COCO's."""
        return True

    def prepare_for_upload(self, model_name: str) -> Self:
        """Return the config to publish, or raise `ScenewrightError` if the model cannot be shared."""
        return self


class ControlARConfig(ModelConfig):
    """The `config.json` of ControlAR's published model, or of a LoRA for it. Its sizes are read from the weights."""

    version: Literal[1] = 1
    kind: Literal["controlar"] = "controlar"
    base: str | None = None  # a directory with the published files; if it no longer exists, the hub is used
    base_fingerprint: str | None = None  # of the weights that the LoRA was trained on, if there is one
    history: tuple[StageRecord, ...] = ()

    @property
    def registry_key(self) -> str:
        return self.kind

    @property
    def has_class_file(self) -> bool:
        return bool(self.base_fingerprint)

    def prepare_for_upload(self, model_name: str) -> Self:
        if not self.base_fingerprint:
            raise ScenewrightError(f"{model_name} has ControlAR's published weights, which are on the hub already")
        return self.model_copy(update={"base": None})  # a local directory


class MakeASceneConfig(ModelConfig):
    """A model's `config.json`. Labels are indices into its class list."""

    version: Literal[1, 2] = MODEL_VERSION
    kind: Literal["make-a-scene"] = "make-a-scene"
    architecture: ArchitectureConfig
    text_vocab_size: Annotated[PositiveInt, Field(alias="text_vocab")]
    labels: tuple[Annotated[int, Field(ge=0)], ...] = Field(min_length=1)  # each has a channel of the scene map
    thing_labels: Annotated[tuple[int, ...], Field(alias="things")]  # the labels that have instances
    # The allowed values of each attribute.
    attribute_vocabulary: Annotated[dict[str, tuple[str, ...]], Field(alias="traits")] = Field(
        default={}, max_length=MAX_ATTRIBUTES
    )
    drawings: dict[str, AspectRange] = optional_field({})  # those that have a feature grid
    # By label, for `scene.outline_roughening`. It suits a model whose training masks are coarser than its images.
    outline_roughness: dict[int, Annotated[float, Field(ge=0, le=1)]] = optional_field({})
    history: tuple[StageRecord, ...] = ()

    @property
    def registry_key(self) -> str:
        return "storybook" if self.architecture.layout_model else self.kind

    @property
    def known_labels(self) -> Sequence[int]:
        return self.labels

    @property
    def missing_stages(self) -> list[str]:
        """The required stages that a partially trained model has not completed."""
        completed = {record.stage for record in self.history}
        required = [stage for stage, is_required in self.architecture.required_stages.items() if is_required]
        return [stage for stage in required if completed and stage not in completed]

    @property
    def attribute_ids(self) -> dict[int | tuple[str, str], int]:
        """The embedding index of each thing label and each (attribute, value) pair. 0 is padding."""
        pairs = [(name, value) for name, values in self.attribute_vocabulary.items() for value in values]
        keys: list[int | tuple[str, str]] = [*self.thing_labels, *pairs]
        return {key: index for index, key in enumerate(keys, start=1)}

    @property
    def drawing_ids(self) -> dict[str, int]:
        """The index of each drawing's feature grid. 0 is padding."""
        return {key: index for index, key in enumerate(self.drawings, start=1)}

    def get_attribute_ids(self, label: int, attributes: Attributes) -> list[int]:
        """Return the class ID, then one ID per attribute. The class ID is 0 if any attribute is set."""
        ids = self.attribute_ids
        value_ids = [ids.get((name, attributes.get(name, "")), 0) for name in self.attribute_vocabulary]
        return [0 if any(value_ids) else ids[label], *value_ids]

    @property
    def scene_channels(self) -> int:
        """m of section 3.1: panoptic classes, human parts, face parts and the edge map."""
        return len(self.labels) + len(HUMAN_PARTS) + len(FACE_PARTS) + 1
