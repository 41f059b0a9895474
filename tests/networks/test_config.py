import pytest

from scenewright.networks.config import TransformerConfig
from scenewright.training.presets import PRESETS

CONFIG = PRESETS["tiny"].architecture.transformer


def test_fields_are_stored_under_their_aliases():
    stored = CONFIG.model_dump()
    assert stored["layers"] == CONFIG.num_layers
    assert TransformerConfig.model_validate(stored) == CONFIG


def test_model_copy_rejects_an_alias():
    with pytest.raises(ValueError, match="not fields of TransformerConfig: \\['layers'\\]"):
        CONFIG.model_copy(update={"layers": 1})
