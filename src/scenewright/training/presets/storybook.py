"""Presets that train or fine-tune the storybook model."""

from scenewright.networks.config import (
    DrawingConfig,
    FeatureGridConfig,
    FsqConfig,
    PatchMlpConfig,
    SamplingConfig,
    SpatialConditioningConfig,
    UpsamplerConfig,
    VQModelConfig,
)
from scenewright.training.presets.common import SMALL_ARCHITECTURE, VGG_MODEL_NAME, build_llama_config, build_recipe
from scenewright.training.recipe import (
    DECAY,
    WARMUP,
    WARMUP_DECAY,
    AdversarialLossConfig,
    FeatureLossConfig,
    ImageTokenizerStageConfig,
    Recipe,
    build_muon_config,
)


def build_storybook_recipe() -> Recipe:
    """The default model."""
    backbone = PatchMlpConfig(
        stride=16, width=512, decoder_width=256, fine_width=144, encoder_blocks=1, decoder_blocks=4, fine_blocks=2
    )
    drawings = DrawingConfig(
        transformer=FeatureGridConfig(size=14, channels=8, samples=4),
        decoder=FeatureGridConfig(size=36, channels=8, samples=8),
    )
    fields = {
        "max_text_length": 40,
        "image_tokenizer": VQModelConfig(backbone=backbone, quantizer=FsqConfig(levels=(7, 7, 5, 5, 5))),
        "spatial_conditioning": SpatialConditioningConfig(
            width=96, box_sizes=(3, 5, 7, 10), use_instance_masks=False, drawings=drawings
        ),
        "layout_model": build_llama_config(4, 128).model_copy(
            update={"num_heads": 4, "num_kv_heads": 4, "head_dim": 32}
        ),
        "upsampler": UpsamplerConfig(width=64, blocks=1),
        "refiner": UpsamplerConfig(width=48, blocks=4),
        "sampling": SamplingConfig(guidance=2, temperature=0.3, scene_temperature=0.7),
    }
    # Sprites have no texture to synthesize. With higher weights, these losses put fine stripes on flat areas.
    polish = {
        "perceptual": FeatureLossConfig(network=VGG_MODEL_NAME, size=192, max_images_per_batch=1, weight=0.03),
        "adversarial": AdversarialLossConfig(weight=0.005, width=16, max_images_per_batch=4),
        "optimizer": build_muon_config(2e-4, DECAY),
    } | {"crops_per_image": 4, "instance_crop_prob": 0.9, "mse_weight": 3}
    # A quarter of the crops have no conditioning, so that the tokens alone also show each object.
    decoding = {"micro_batch_size": 48, "crops_per_image": 2, "conditioning_dropout_prob": 0.25}
    decoding |= {"token_corruption_prob": 0.16, "restore_best": False}
    recipe = build_recipe(SMALL_ARCHITECTURE.model_copy(update=fields), batch_scale=1, step_scale=5)
    sizes = {"steps": 6000, "time_budget_weight": 20, "micro_batch_size": 6, "crop": 4, "crops_per_image": 2}
    refine = sizes | {"instance_crop_prob": 0.8, "edge_weight": 1, "restore_best": False}
    refine_stage = ImageTokenizerStageConfig.model_validate(
        refine | {"optimizer": build_muon_config(3e-3, WARMUP_DECAY)}
    )
    return recipe.with_stage_fields(
        scene={"optimizer": build_muon_config(2.5e-3, WARMUP_DECAY)},
        image={"time_budget_weight": 30},
        transformer={"restore_best": False},
        guidance={"restore_best": False},
        decoder={
            **decoding,
            "steps": 15_000,
            "time_budget_weight": 40,
            "optimizer": build_muon_config(4e-3, WARMUP, 8),
        },
        enlarge={
            **decoding,
            "crops_per_image": 3,
            "time_budget_weight": 30,
            "optimizer": build_muon_config(4e-3, DECAY, 8),
        },
        director={"time_budget_weight": 12},
        polish={**decoding, "micro_batch_size": 24, "steps": 1500, "time_budget_weight": 4, **polish},
    ).model_copy(update={"refine": refine_stage, "int8_weights": True})


def build_storybook_gpu_recipe() -> Recipe:
    """On a GPU, the step time of these small networks barely grows with the batch size."""
    sequences = {"micro_batch_size": 96, "scene_batch": 32}
    return build_storybook_recipe().with_stage_fields(
        scene={"micro_batch_size": 64},
        image={"micro_batch_size": 256, "crops_per_image": 6},
        transformer={**sequences, "window_crop_prob": 0.3, "optimizer": build_muon_config(3e-3, WARMUP)},
        guidance={**sequences, "window_crop_prob": 0, "optimizer": build_muon_config(3e-3, DECAY)},
        director={"micro_batch_size": 256, "optimizer": build_muon_config(2.5e-3, WARMUP_DECAY)},
        extract={"micro_batch_size": 64, "optimizer": build_muon_config(3e-3, WARMUP_DECAY)},
        decoder={"micro_batch_size": 256, "crops_per_image": 6, "optimizer": build_muon_config(3e-3, WARMUP, 15)},
        enlarge={"micro_batch_size": 192, "crops_per_image": 6, "optimizer": build_muon_config(3e-3, DECAY, 15)},
        refine={"micro_batch_size": 48, "crops_per_image": 6},
    )


def build_character_recipe() -> Recipe:
    """Fine-tunes the default model on a few new sprites, in about 20 minutes on two CPU cores."""
    recipe, stages = build_storybook_recipe(), {}
    for name, steps, batch_size, minutes, learning_rate in (
        ("transformer", 300, 12, 2.5, 2e-3),
        ("guidance", 450, 12, 4, 2.5e-3),
        ("director", 500, 96, 1.5, 1.5e-3),
        ("extract", 300, 24, 1, 1.5e-3),
        ("decoder", 700, 64, 5, 2e-3),
        ("enlarge", 500, 64, 5, 1.2e-3),
    ):
        stage = getattr(recipe, name)
        optimizer = stage.optimizer.model_copy(update={"learning_rate": learning_rate, "embedding_lr_multiplier": 20})
        fields = {"steps": steps, "micro_batch_size": batch_size, "time_budget_weight": minutes}
        stages[name] = stage.model_copy(update={**fields, "optimizer": optimizer})
    return recipe.model_copy(update={**stages, "polish": None, "refine": None})
