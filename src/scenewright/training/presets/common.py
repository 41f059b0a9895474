"""The base architecture and recipe, which the illustration and photo presets modify."""

from typing import Any

from scenewright.networks.config import (
    ArchitectureConfig,
    FsqConfig,
    PatchMlpConfig,
    SamplingConfig,
    SpatialConditioningConfig,
    TransformerConfig,
    UpsamplerConfig,
    VQModelConfig,
)
from scenewright.training.recipe import (
    DECAY,
    WARMUP,
    WARMUP_DECAY,
    AdversarialLossConfig,
    FeatureLossConfig,
    Recipe,
    build_muon_config,
)

VGG_MODEL_NAME = "vgg16.tv_in1k"
# The paper's face network is trained on VGGFace2. These are ImageNet weights; `FeatureLossConfig.weights` overrides.
FACE_MODEL_NAME = "resnet50.a1_in1k"


def build_lpips_config(size: int, **fields: Any) -> FeatureLossConfig:
    return FeatureLossConfig(network=VGG_MODEL_NAME, size=size, lpips=True, **fields)


def build_tokenizer_config(
    stride: int, width: int, fine_width: int, depth: int, levels: tuple[int, ...]
) -> VQModelConfig:
    blocks: dict[str, Any] = {"encoder_blocks": depth // 3, "decoder_blocks": depth, "fine_blocks": (depth + 2) // 3}
    backbone = PatchMlpConfig(stride=stride, width=width, fine_width=fine_width, **blocks)
    return VQModelConfig(backbone=backbone, quantizer=FsqConfig(levels=levels))


def build_llama_config(num_layers: int, hidden_size: int) -> TransformerConfig:
    head_dim = min(64, hidden_size // 2)
    return TransformerConfig(
        block_type="llama",
        num_layers=num_layers,
        hidden_size=hidden_size,
        num_heads=hidden_size // head_dim,
        num_kv_heads=hidden_size // head_dim // 2,
        head_dim=head_dim,
        intermediate_size=2 * hidden_size,
        qk_norm=True,
    )


def build_architecture(
    scene: VQModelConfig, image: VQModelConfig, transformer: TransformerConfig, max_text_length: int
) -> ArchitectureConfig:
    assert isinstance(image.backbone, PatchMlpConfig)
    segmenter_fields = {"width": image.backbone.width * 3 // 4, "fine_blocks": 1, "use_depthwise_conv": True}
    return ArchitectureConfig(
        grids=((16, 16), (14, 20), (20, 14)),
        scene_pixels_per_token=4,
        max_text_length=max_text_length,
        scene_tokenizer=scene,
        image_tokenizer=image,
        transformer=transformer,
        spatial_conditioning=SPATIAL_CONDITIONING,
        upsampler=UpsamplerConfig(width=image.backbone.fine_width * 2 // 3, blocks=1),
        segmenter=image.backbone.model_copy(update=segmenter_fields),
        sampling=SamplingConfig(guidance=2, temperature=0.65, scene_temperature=0.8),
    )


SPATIAL_CONDITIONING = SpatialConditioningConfig(width=96, box_sizes=(3, 4, 6, 8), decoder_scene=True)
_SMALL_TOKENIZERS = (
    build_tokenizer_config(8, 128, 64, 3, (4,) * 5),
    build_tokenizer_config(16, 256, 96, 5, (7, 5, 5, 5, 5)),
)
SMALL_ARCHITECTURE = build_architecture(*_SMALL_TOKENIZERS, build_llama_config(5, 256), 24)


def build_recipe(architecture: ArchitectureConfig, batch_scale: float, step_scale: float) -> Recipe:
    """With both scales at 1, the recipe takes two hours on two CPU cores."""

    def scale(steps: int, batch_size: int, minutes: float) -> dict[str, float]:
        steps, batch_size = max(2, round(steps * step_scale)), max(2, round(batch_size * batch_scale))
        return {"steps": steps, "micro_batch_size": batch_size, "time_budget_weight": minutes}

    # On a CPU the feature losses cost many times the tokenizer's own step, so they use only a few crops per batch.
    image_count = max(1, round(batch_scale))
    region: dict[str, Any] = {"size": 64, "max_crops_per_image": 1, "max_images_per_batch": image_count}
    crops = {"crop": 6, "crops_per_image": 4, "instance_crop_prob": 0.9, "mse_weight": 3}
    decoding = {**crops, "conditioning_dropout_prob": 0.08, "token_corruption_prob": 0.02}
    polish = decoding | {"crops_per_image": 2, "instance_crop_prob": 0.4, "mse_weight": 0}
    losses = {
        "perceptual": FeatureLossConfig(
            network=VGG_MODEL_NAME, size=96, max_images_per_batch=4 * image_count, weight=0.2
        ),
        "objects": FeatureLossConfig(network=VGG_MODEL_NAME, weight=0.3, **region),
        "face": FeatureLossConfig(network=FACE_MODEL_NAME, **region),
        "adversarial": AdversarialLossConfig(weight=0.8, width=32, start=0.05),
    }
    sequences = {"sketch_prob": 0.5, "token_masking_prob": 0.2, "scene_weight": 7, "scene_batch": 6 * image_count}
    transformer = sequences | {"text_dropout_prob": 0.1, "inpainting_prob": 0.2, "window_crop_prob": 0.9}
    guidance = sequences | {"text_dropout_prob": 0.2, "inpainting_prob": 0.45, "window_crop_prob": 0.5}
    stages = {
        "scene": {**scale(2400, 16, 3), "crop": 6, "optimizer": build_muon_config(5e-3, WARMUP_DECAY)},
        "image": {**scale(2700, 64, 20), **crops, "optimizer": build_muon_config(6e-3, WARMUP_DECAY)},
        "transformer": {**scale(1600, 16, 30), **transformer, "optimizer": build_muon_config(4e-3, WARMUP)},
        "guidance": {**scale(600, 12, 12), **guidance, "optimizer": build_muon_config(4e-3, DECAY)},
        "director": {**scale(1500, 96, 6), "optimizer": build_muon_config(4e-3, WARMUP_DECAY)},
        "extract": {**scale(800, 24, 5), "crop": 10, "optimizer": build_muon_config(5e-3, WARMUP_DECAY)},
        "decoder": {**scale(600, 64, 5), **decoding, "optimizer": build_muon_config(4e-3, WARMUP, 15)},
        "enlarge": {**scale(1500, 36, 12), **decoding, "optimizer": build_muon_config(2.5e-3, WARMUP_DECAY, 15)},
        "polish": {**scale(4000, 8, 45), **polish, **losses, "optimizer": build_muon_config(1e-3, WARMUP_DECAY, 15)},
    }
    sizes = {"text_vocab_size": 2048, "augmented_sample_count": round(24_000 * step_scale)}
    return Recipe.model_validate({"architecture": architecture, **sizes, **stages})


def build_tiny_recipe() -> Recipe:
    """For tests: it takes seconds, and needs no pretrained network."""
    scene, image = build_tokenizer_config(8, 32, 8, 1, (4, 4, 4)), build_tokenizer_config(16, 32, 16, 1, (4, 4, 4))
    fields = {"spatial_conditioning": SPATIAL_CONDITIONING.model_copy(update={"decoder_scene": False})}
    architecture = build_architecture(scene, image, build_llama_config(2, 32), 24).model_copy(update=fields)
    recipe = build_recipe(architecture, batch_scale=0.25, step_scale=0.003)
    return recipe.with_stage_fields(polish=dict.fromkeys(("perceptual", "objects", "face")))
