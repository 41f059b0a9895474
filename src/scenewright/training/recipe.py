"""The training configuration: everything that determines a run, apart from its dataset and seed."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from scenewright.errors import ScenewrightError, format_error
from scenewright.networks.config import ArchitectureConfig, BaseConfig, SamplingConfig, optional_field

Probability = Annotated[float, Field(ge=0, le=1)]
DevicePolicy = Literal["never", "gpu", "always"]
Schedule = tuple[tuple[float, float], ...]

WARMUP_DECAY = ((0, 0.05), (0.02, 1), (0.2, 1), (1, 0))
WARMUP = ((0, 0.05), (0.03, 1), (0.5, 1), (1, 0.5))
DECAY = ((0, 0.1), (0.04, 0.5), (1, 0))


def is_enabled(policy: DevicePolicy, device_type: str) -> bool:
    return policy == "always" or (policy == "gpu" and device_type == "cuda")


class OptimizerConfig(BaseConfig):
    learning_rate: Annotated[PositiveFloat, Field(alias="rate")]
    muon: bool = False
    betas: tuple[float, float] = (0.9, 0.96)
    weight_decay: Annotated[NonNegativeFloat, Field(alias="decay")] = 0.0
    # Embedding rows receive sparse gradients, so they tolerate a higher learning rate.
    embedding_lr_multiplier: Annotated[PositiveFloat, Field(alias="embedding_boost")] = 1.0
    # (progress from 0 to 1, learning rate multiplier) pairs, interpolated linearly.
    schedule: tuple[tuple[Probability, NonNegativeFloat], ...] = ((0, 1), (1, 1))

    def get_lr_multiplier(self, progress: float) -> float:
        progress_points, multipliers = zip(*self.schedule, strict=True)
        return float(np.interp(progress, progress_points, multipliers))


def build_muon_config(learning_rate: float, schedule: Schedule, embedding_lr_multiplier: float = 6) -> OptimizerConfig:
    fields = {"learning_rate": learning_rate, "schedule": schedule, "embedding_lr_multiplier": embedding_lr_multiplier}
    return OptimizerConfig.model_validate({"muon": True, "betas": (0.9, 0.99), "weight_decay": 0.02, **fields})


class StageConfig(BaseConfig):
    """`micro_batches_per_step` is the total over all processes. `time_budget_weight` applies with `--minutes`."""

    steps: PositiveInt
    time_budget_weight: Annotated[PositiveFloat, Field(alias="time_share")]
    micro_batch_size: Annotated[PositiveInt, Field(alias="batch")]
    micro_batches_per_step: Annotated[PositiveInt, Field(alias="accumulate")] = 1
    optimizer: Annotated[OptimizerConfig, Field(alias="optimiser")]
    use_fsdp: Annotated[bool, Field(alias="sharded")] = False
    # Augment also images that have one of the model's own sizes. A transformer stage then trains on every grid, with
    # color jitter and smoothed sketches.
    augment: bool = optional_field(False)
    compile: DevicePolicy = optional_field("never")  # run the network's repeated blocks through `torch.compile`
    # End with the weights that had the lowest validation loss. Adversarial training raises that loss by design.
    restore_best: bool = optional_field(True)

    def with_micro_batches(self, accumulate: int | None, world_size: int) -> Self:
        """Set `micro_batches_per_step` to `accumulate`, or round it up to a multiple of `world_size`."""
        if accumulate and accumulate % world_size:
            raise ScenewrightError(f"accumulate={accumulate} must be a multiple of the process count, {world_size}")
        count = accumulate or -(-self.micro_batches_per_step // world_size) * world_size
        return self.model_copy(update={"micro_batches_per_step": count})


class SceneTokenizerStageConfig(StageConfig):
    """VQ-SEG, on square crops of `crop` scene tokens."""

    crop: PositiveInt


class SegmenterStageConfig(StageConfig):
    """The segmenter, on square crops of `crop` image tokens."""

    crop: PositiveInt


class FeatureLossConfig(BaseConfig):
    """Feature matching in a pretrained network: any timm model, with its published weights or those in `weights`."""

    weight: PositiveFloat = 1.0
    network: str
    weights: str | None = None
    size: PositiveInt  # crops are resized to this many pixels
    max_crops_per_image: Annotated[PositiveInt, Field(alias="per_picture")] = 4  # k of equations 1 and 3
    max_images_per_batch: Annotated[PositiveInt | None, Field(alias="pictures")] = None
    lpips: bool = optional_field(False)  # weight the channels as LPIPS does; `network` must be a VGG-16


class AdversarialLossConfig(BaseConfig):
    """The weight is 0 until `start`, then increases linearly over `ramp`. Both are fractions of the stage."""

    weight: PositiveFloat = 0.8
    start: Probability = 0.1
    ramp: PositiveFloat = 0.1
    width: PositiveInt = 64
    max_images_per_batch: Annotated[PositiveInt | None, Field(alias="pictures")] = None
    # `weight` is the gradient's norm relative to that of the reconstruction losses at the decoder's last layer, as in
    # VQGAN, or to that of the pixel loss at the output, which varies less between small batches.
    balance: Literal["last_layer", "output"] = optional_field("last_layer")


class FeatureAdversarialLossConfig(AdversarialLossConfig):
    """A discriminator on the frozen features of a timm model's `layers`, with crops resized to `size` pixels."""

    network: str
    weights: str | None = None
    size: PositiveInt
    layers: tuple[NonNegativeInt, ...] = Field(min_length=1)  # stages of a CNN, or blocks of a vision transformer
    # Of `losses.compute_class_loss` on the last of `layers`, relative to the adversarial loss. Guided decoders only.
    class_weight: NonNegativeFloat = optional_field(0.0)


class ImageTokenizerStageConfig(StageConfig):
    """VQ-IMG, on square crops of `crop` image tokens, centered on an instance with `instance_crop_prob`."""

    crop: PositiveInt
    crops_per_image: Annotated[PositiveInt, Field(alias="crops_per_picture")] = 1
    instance_crop_prob: Annotated[Probability, Field(alias="on_things")] = 0.0
    # Center the crop on a uniformly chosen class, so that rare ones get their share of the steps.
    class_crop_prob: Probability = optional_field(0.0)
    pixel_pool_size: PositiveInt = optional_field(1)  # the pixel loss compares means of such squares, not texture
    mse_weight: Annotated[NonNegativeFloat, Field(alias="squared_error")] = 0.0  # the L1 loss has weight 1
    color_weight: NonNegativeFloat = optional_field(0.0)  # of `losses.color_loss`
    edge_weight: NonNegativeFloat = optional_field(0.0)  # of `losses.edge_loss`
    green_latent_fraction: Probability = optional_field(0.0)  # of the stage, during which `green_latent_loss` applies
    perceptual: FeatureLossConfig | None = None
    face: FeatureLossConfig | None = None
    objects: FeatureLossConfig | None = None
    adversarial: AdversarialLossConfig | None = None
    feature_adversarial: tuple[FeatureAdversarialLossConfig, ...] = optional_field(())
    # For a conditioned decoder: drop a crop's conditioning, and replace conditioned tokens with random ones.
    conditioning_dropout_prob: Annotated[Probability, Field(alias="untold")] = 0.0
    token_corruption_prob: Annotated[Probability, Field(alias="slips")] = 0.0
    snap_masks: bool = optional_field(False)  # move a guided decoder's class boundaries to the image's edges
    # Shift the encoder's input by up to this many pixels, since sampled tokens match a scene's edges only roughly.
    max_input_shift: NonNegativeInt = optional_field(0)
    averaged_fraction: Probability = optional_field(0.0)  # a decoder ends as its mean over this last part of the stage


class TransformerStageConfig(StageConfig):
    """Next-token prediction. `inpainting_prob` and `window_crop_prob` apply per batch, the others per sample."""

    text_weight: NonNegativeFloat = 1.0
    scene_weight: NonNegativeFloat = 3.0  # not given in the paper: between its weights for text and image
    image_weight: NonNegativeFloat = 7.0
    text_dropout_prob: Annotated[Probability, Field(alias="drop_text")] = 0.0  # p_CF of section 3.7
    sketch_prob: Annotated[Probability, Field(alias="sketched")] = 0.0  # replace the exact scene with a rough sketch
    inpainting_prob: Annotated[Probability, Field(alias="kept")] = 0.0  # the tokens outside a random mask are given
    # Mask most input image tokens, so that the model relies on the spatial conditioning.
    token_masking_prob: Annotated[Probability, Field(alias="masked")] = 0.0
    # Train only on a square of `window` image tokens, which is cheaper.
    window_crop_prob: Annotated[Probability, Field(alias="windowed")] = 0.0
    window: PositiveInt = 10
    scene_batch: NonNegativeInt = 0  # additional samples without image tokens, which are cheaper still
    activation_checkpointing: Annotated[bool, Field(alias="recompute")] = False
    # Tokenize newly augmented samples for each step, in place of cached ones, so that no sequence repeats.
    tokenize_online: DevicePolicy = optional_field("never")
    balance_classes: bool = optional_field(False)  # oversample the images that show rare classes


class Recipe(BaseConfig):
    """`decoder`, `enlarge` and `polish` train only VQ-IMG's decoder, the last two with its upsampler, and `refine`
    only its refiner. Tokens stay valid.
    """

    architecture: ArchitectureConfig
    text_vocab_size: Annotated[PositiveInt, Field(alias="text_vocab")]
    # Allocate a scene channel also for classes that do not occur in the dataset.
    include_all_classes: Annotated[bool, Field(alias="every_class")] = False
    # A smaller dataset is augmented to about this many samples before tokenization.
    augmented_sample_count: Annotated[NonNegativeInt, Field(alias="views")] = 0
    int8_weights: bool = optional_field(False)  # save large matrices in 8 bits
    sampling: SamplingConfig | None = optional_field(None)  # replaces the defaults of a starting model
    scene: SceneTokenizerStageConfig
    image: ImageTokenizerStageConfig
    transformer: TransformerStageConfig
    guidance: TransformerStageConfig
    director: StageConfig | None = None
    extract: SegmenterStageConfig | None = None
    decoder: ImageTokenizerStageConfig | None = None
    enlarge: ImageTokenizerStageConfig | None = None
    polish: ImageTokenizerStageConfig | None = None
    refine: ImageTokenizerStageConfig | None = optional_field(None)

    @model_validator(mode="after")
    def _validate_stages(self) -> Self:
        architecture = self.architecture
        image_side = min(map(min, architecture.grids))
        scene_side = min(min(architecture.get_scene_grid(grid)) for grid in architecture.grids)
        for name, stage in self:
            side = scene_side if name == "scene" else image_side
            field = "window" if getattr(stage, "window_crop_prob", 0) else "crop"
            if (size := getattr(stage, field, 0)) > side:
                raise ValueError(f"{name}.{field}={size} exceeds the smallest token grid side, {side}")
        for name, stage in self.get_stages().items():
            if stage.use_fsdp and not isinstance(stage, TransformerStageConfig):
                raise ValueError(f"{name}.sharded=true, but only the transformer and guidance stages can be sharded")
        return self

    @property
    def use_fsdp(self) -> bool:
        """The two stages train one network, so it is sharded if either of them asks for that."""
        return self.transformer.use_fsdp or self.guidance.use_fsdp

    def with_micro_batches(self, accumulate: int | None, world_size: int) -> Recipe:
        stages = {name: stage.with_micro_batches(accumulate, world_size) for name, stage in self.get_stages().items()}
        return self.model_copy(update=stages)

    def with_stage_fields(self, **stage_fields: dict[str, Any]) -> Recipe:
        """Return a copy in which each named stage has the given fields."""
        stages = {name: getattr(self, name).model_copy(update=fields) for name, fields in stage_fields.items()}
        return self.model_copy(update=stages)

    def with_architecture(self, architecture: ArchitectureConfig) -> Recipe:
        try:
            return Recipe.model_validate({**dict(self), "architecture": architecture})
        except ValueError as error:
            raise ScenewrightError(f"the preset is incompatible with this model: {format_error(error)}") from error

    def get_stages(self) -> dict[str, StageConfig]:
        """Return the stages that apply to the architecture, in execution order."""
        required = self.architecture.required_stages
        return {name: stage for name, stage in self if isinstance(stage, StageConfig) and required.get(name, True)}
