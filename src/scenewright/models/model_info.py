"""What `scenewright info` reports about a model that generates tokens."""

import math
from typing import Any

from scenewright.models.base import ScenePipeline


def build_model_info(model: ScenePipeline, kind: str, scene_token_count: int, **vocabulary: object) -> dict[str, Any]:
    architecture, grid = model.architecture, model.architecture.grids[0]
    return {
        "name": model.name,
        "kind": kind,
        "sizes": [list(architecture.get_image_size(grid)) for grid in architecture.grids],
        "largest_side": max(architecture.get_image_size(grid)) * model.max_scale,
        "guidance": architecture.sampling.guidance,
        **vocabulary,
        "transformer": {
            "layers": architecture.transformer.num_layers,
            "width": architecture.transformer.hidden_size,
            "heads": architecture.transformer.num_heads,
            "parameters": sum(weight.numel() for weight in model.transformer.parameters()),
            "image_vocab": architecture.image_tokenizer.quantizer.size,
            "text_tokens": architecture.max_text_length,
            "scene_tokens": scene_token_count,
            "image_tokens": math.prod(grid),
        },
    }
