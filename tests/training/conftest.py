import pytest
import timm
from safetensors.torch import save_file

from scenewright.training.presets import PRESETS
from scenewright.training.recipe import Recipe


@pytest.fixture(scope="session")
def paper_recipe(tmp_path_factory):
    """The `paper-512` preset, scaled down."""
    weights_path = tmp_path_factory.mktemp("pretrained") / "weights.safetensors"
    save_file(timm.create_model("test_resnet").state_dict(), weights_path)
    recipe = PRESETS["paper-512"].model_dump()
    architecture = recipe["architecture"]
    architecture |= {"grids": [(8, 8)], "map_cell": 2, "text_tokens": 8}
    architecture["transformer"] |= {
        "layers": 2,
        "width": 20,
        "heads": 3,
        "kv_heads": 3,
        "head_width": 8,
        "hidden_width": 16,
    }
    for name, levels in (("scene_tokenizer", 3), ("image_tokenizer", 5)):
        architecture[name]["backbone"] |= {"width": 32, "multipliers": [1] * levels, "blocks": 1, "latent_width": 8}
        architecture[name]["codes"] |= {"size": 32, "width": 8}
    for name in ("scene", "image", "transformer", "guidance"):
        recipe[name] |= {"steps": 3, "batch": 1, "accumulate": 2}
    recipe["scene"]["crop"], recipe["image"]["crop"] = 4, 8
    recipe["image"] |= {"batch": 2, "adversarial": {"width": 4}}
    for name in ("perceptual", "face", "objects"):
        recipe["image"][name] |= {"network": "test_resnet", "weights": str(weights_path), "size": 32, "lpips": False}
    return Recipe.model_validate(recipe)
