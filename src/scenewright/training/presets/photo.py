"""Presets for photos, with a convolutional image tokenizer and perceptual and adversarial losses."""

from typing import Any

from scenewright.networks.config import (
    ArchitectureConfig,
    ConvBackboneConfig,
    PatchMlpConfig,
    SamplingConfig,
    SpatialConditioningConfig,
    UpsamplerConfig,
)
from scenewright.training.presets import common
from scenewright.training.presets.common import SMALL_ARCHITECTURE, build_llama_config, build_lpips_config, build_recipe
from scenewright.training.recipe import (
    DECAY,
    WARMUP,
    WARMUP_DECAY,
    AdversarialLossConfig,
    FeatureAdversarialLossConfig,
    OptimizerConfig,
    Recipe,
    Schedule,
    build_muon_config,
)

DINO_MODEL_NAME = "vit_small_patch14_dinov2.lvd142m"
RESNET_MODEL_NAME = "resnet18.tv_in1k"
# For a discriminator whose `layers` end with DINOv2's last block, which the class loss reads.
DINO_LOSS_WEIGHTS = {"weight": 5, "class_weight": 1.5}
PHOTO_CONDITIONING = SpatialConditioningConfig(
    width=96, box_sizes=(), box_width=None, decoder_scene=True, joint_guidance=True
)

Sizes = tuple[int, ...]


def build_small_recipe() -> Recipe:
    """For a CPU: the encoder trains on pixel losses alone, and only `polish` runs the pretrained networks."""
    architecture = _adapt_to_photos(SMALL_ARCHITECTURE, (48, 96, 160), 2, (192, 96, 48, 32), (4, 2, 1, 1))
    # Every token of a photo is informative, so a window would only raise the prefix's fraction of the cost.
    sequences = {"micro_batch_size": 8, "window_crop_prob": 0, "scene_batch": 3, "scene_weight": 4}
    polish = _build_texture_losses(7, {"layers": (1, 5, 11), **DINO_LOSS_WEIGHTS}, max_images=1)
    return _build_photo_recipe(
        build_recipe(architecture, batch_scale=1, step_scale=1),
        transformer=sequences | {"text_dropout_prob": 0.15, "inpainting_prob": 0.1},
        guidance=sequences | {"inpainting_prob": 0.25},
        image={"micro_batch_size": 24, "steps": 2000, "crop": 5, "optimizer": build_muon_config(4e-3, WARMUP_DECAY)},
        decoder={"micro_batch_size": 8, "steps": 800, "crop": 6, "crops_per_image": 2, "time_budget_weight": 4},
        enlarge={"micro_batch_size": 12, "steps": 600, "crop": 5, "time_budget_weight": 6},
        polish={**polish, "steps": 3000, "micro_batch_size": 6, "optimizer": _build_gan_optimizer(5e-4)},
    )


def build_finetune_recipe() -> Recipe:
    """Adapts a trained photo model to another dataset, in about 30 minutes on one CPU core.

    The image encoder stays frozen, so the transformer keeps its vocabulary. `polish` replaces `decoder`: a stage
    with pixel losses alone would blur a decoder that was trained adversarially.
    """
    recipe = build_small_recipe()
    # Masks are usually given, so few samples train scene sampling. The schedule of `guidance` ends that of both.
    sequences = {"scene_batch": 1, "scene_weight": 2.5, "sketch_prob": 0.3, "inpainting_prob": 0.15}
    # Without the class loss, half of DINOv2's blocks suffice, which allows more steps.
    assert recipe.polish
    resnet, dino = recipe.polish.feature_adversarial
    discriminators = resnet, dino.model_copy(update={"layers": (1, 3, 5), "weight": 3.5, "class_weight": 0})
    recipe = recipe.with_stage_fields(
        # A low rate keeps most scene tokens as the transformer knows them.
        scene=_build_stage_fields(500, 16, 1.5, 1.5e-3, WARMUP_DECAY),
        transformer=_build_stage_fields(350, 8, 8, 2.5e-3, WARMUP) | sequences,
        guidance=_build_stage_fields(150, 8, 4.5, 2.5e-3, DECAY) | sequences,
        extract=_build_stage_fields(180, 16, 1.5, 2.5e-3, WARMUP_DECAY),
        enlarge=_build_stage_fields(100, 12, 2, 1e-3, WARMUP_DECAY),
        polish={"steps": 250, "time_budget_weight": 12, "feature_adversarial": discriminators},
    )
    # After so few steps the unlikely tokens are mostly errors, and the scene matters more than the prompt.
    sampling = SamplingConfig(guidance=2, temperature=0.7, unguided_scene_rows=2)
    return recipe.model_copy(update={"decoder": None, "augmented_sample_count": 4000, "sampling": sampling})


def _build_stage_fields(steps: int, batch_size: int, weight: float, rate: float, schedule: Schedule) -> dict[str, Any]:
    sizes = {"steps": steps, "micro_batch_size": batch_size, "time_budget_weight": weight}
    return {**sizes, "optimizer": build_muon_config(rate, schedule)}


def build_landscape_recipe() -> Recipe:
    architecture = _adapt_to_photos(SMALL_ARCHITECTURE, (96, 160, 256), 4, (384, 192, 128, 64), (8, 3, 2, 2))
    segmenter = PatchMlpConfig(stride=16, width=192, fine_width=96, encoder_blocks=4, decoder_blocks=4, fine_blocks=1)
    fields = {
        "transformer": build_llama_config(10, 384).model_copy(update={"num_kv_heads": 2, "intermediate_size": 1024}),
        "spatial_conditioning": PHOTO_CONDITIONING.model_copy(update={"width": 128}),
        "segmenter": segmenter.model_copy(update={"use_depthwise_conv": True}),
        "upsampler": None,
    }
    return _build_gpu_recipe(architecture.model_copy(update=fields), 1).model_copy(update={"int8_weights": True})


def build_base_recipe() -> Recipe:
    scene = common.build_tokenizer_config(8, 256, 96, 6, (4,) * 5)
    image = common.build_tokenizer_config(16, 512, 256, 12, (5,) * 6)
    architecture = common.build_architecture(scene, image, build_llama_config(16, 768), 64)
    return _build_gpu_recipe(_adapt_to_photos(architecture, (128, 256, 384), 6, (512, 256, 192, 96), (10, 4, 3, 2)), 5)


def _adapt_to_photos(
    architecture: ArchitectureConfig, encoder_widths: Sizes, encoder_blocks: int, widths: Sizes, blocks: Sizes
) -> ArchitectureConfig:
    """Use the convolutional tokenizer, whose decoder has `widths` and `blocks`."""
    backbone = ConvBackboneConfig(
        encoder_widths=encoder_widths,
        encoder_blocks=encoder_blocks,
        decoder_widths=widths,
        decoder_blocks=blocks,
        guided_upsampling=True,
    )
    fields = {
        "image_tokenizer": architecture.image_tokenizer.model_copy(update={"backbone": backbone}),
        "upsampler": UpsamplerConfig(width=backbone.fine_width // 2, blocks=1),
        "spatial_conditioning": PHOTO_CONDITIONING,
        # On photos, a low temperature gives flat or black images.
        "sampling": SamplingConfig(guidance=4, temperature=1, unguided_scene_rows=2, scene_guidance_fraction=0.7),
    }
    return architecture.model_copy(update=fields)


def _build_crop_fields(crop: int) -> dict[str, Any]:
    """Return the fields that all adversarial stages share. For DINOv2, `crop` x 16 must be a multiple of 14."""
    return {"crop": crop, "crops_per_image": 1, "instance_crop_prob": 0.4, "mse_weight": 0, "restore_best": False}


def _build_photo_losses(crop: int, start: float) -> dict[str, Any]:
    """Return the fields of an image stage with LPIPS and two discriminators."""
    size = 16 * crop
    dino = {"network": DINO_MODEL_NAME, "size": size, "layers": (2, 5, 8, 11), "width": size + 32}
    return _build_crop_fields(crop) | {
        "perceptual": build_lpips_config(size),
        "objects": build_lpips_config(64, max_crops_per_image=1, weight=0.3),
        "adversarial": AdversarialLossConfig(weight=0.25, width=32, start=start),
        "feature_adversarial": (FeatureAdversarialLossConfig.model_validate(dino | {"weight": 0.7, "start": start}),),
    }


def _build_texture_losses(crop: int, dino_fields: dict[str, Any], max_images: int | None = None) -> dict[str, Any]:
    """Return the fields of a decoder stage in which the discriminators alone judge fine detail.

    The tokens do not determine that detail, and a loss that compares it by position is lowest for a hatched pattern.
    So the pixel loss is pooled, and LPIPS is weak and runs at half the resolution.
    """
    size, shared = 16 * crop, {"start": 0, "ramp": 0.01, "balance": "output"}
    resnet = {"network": RESNET_MODEL_NAME, "layers": (1, 2, 3), "weight": 4.5, "width": 72}
    dino = {"network": DINO_MODEL_NAME, "width": 96, **dino_fields}
    dino["max_images_per_batch"] = max_images and 4 * max_images
    discriminators = (
        FeatureAdversarialLossConfig.model_validate(shared | fields | {"size": size}) for fields in (resnet, dino)
    )
    return _build_crop_fields(crop) | {
        "pixel_pool_size": 4,
        "class_crop_prob": 0.6,
        "averaged_fraction": 0.4,
        "perceptual": build_lpips_config(size // 2, max_images_per_batch=max_images, weight=0.03),
        "objects": build_lpips_config(64, max_crops_per_image=1, max_images_per_batch=max_images, weight=0.1),
        "adversarial": AdversarialLossConfig.model_validate(shared | {"weight": 2, "width": size // 7}),
        "feature_adversarial": tuple(discriminators),
    }


def _build_gan_optimizer(learning_rate: float) -> OptimizerConfig:
    """Lower Adam's beta1, since each discriminator's update changes the decoder's loss."""
    return build_muon_config(learning_rate, WARMUP_DECAY, 10).model_copy(update={"betas": (0.5, 0.99)})


def _build_photo_recipe(recipe: Recipe, **stage_fields: dict[str, Any]) -> Recipe:
    """Apply `stage_fields`, with augmentation in every stage, and compilation and online tokenization on a GPU."""
    fields = {name: {"augment": True, "compile": "gpu", **stage_fields.get(name, {})} for name in recipe.get_stages()}
    for name in ("transformer", "guidance"):
        fields[name] |= {"tokenize_online": "gpu", "balance_classes": True}
    for name in fields.keys() & {"image", "decoder", "enlarge", "polish"}:
        fields[name]["color_weight"] = 0.5
    for name in fields.keys() & {"decoder", "enlarge", "polish"}:
        fields[name] |= {"snap_masks": True, "max_input_shift": 3, "conditioning_dropout_prob": 0.02}
        fields[name]["token_corruption_prob"] = 0
    fields["image"]["green_latent_fraction"] = 0.4
    return recipe.with_stage_fields(**fields)


def _build_gpu_recipe(architecture: ArchitectureConfig, step_scale: int) -> Recipe:
    """For one GPU: the tokenizer trains with all losses from the start."""

    def build_fields(steps: int, batch_size: int, weight: float, rate: float, schedule: Schedule) -> dict[str, Any]:
        return _build_stage_fields(steps * step_scale, batch_size, weight, rate, schedule)

    decoder_losses = _build_texture_losses(14, {"layers": (2, 5, 8, 11), **DINO_LOSS_WEIGHTS})
    sequences = {"scene_batch": 0, "scene_weight": 2.5, "window_crop_prob": 0}
    return _build_photo_recipe(
        build_recipe(architecture, batch_scale=6, step_scale=20),
        scene=build_fields(3000, 48, 1, 3e-3, WARMUP_DECAY),
        image=build_fields(12_000, 32, 24, 1.3e-3, WARMUP_DECAY) | _build_photo_losses(14, start=0.15),
        transformer=build_fields(6000, 128, 9, 2.5e-3, WARMUP) | sequences,
        guidance=build_fields(3000, 128, 5, 2.5e-3, DECAY) | sequences,
        extract=build_fields(5000, 48, 2, 3e-3, WARMUP_DECAY) | {"crop": 14},
        decoder=build_fields(2000, 32, 4, 7e-4, WARMUP) | decoder_losses,
        enlarge=build_fields(1000, 32, 2, 1e-3, WARMUP_DECAY),
        polish=build_fields(5000, 32, 10, 7e-4, WARMUP_DECAY) | decoder_losses,
    )
