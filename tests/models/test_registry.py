import pytest

from scenewright.models.base import Pipeline
from scenewright.models.registry import MODEL_KINDS, get_model_kind, import_reference


@pytest.mark.parametrize("kind", MODEL_KINDS.values(), ids=MODEL_KINDS)
def test_every_reference_resolves(kind):
    assert issubclass(import_reference(kind.pipeline), Pipeline)
    references = [kind.config, kind.trainer, kind.evaluator, kind.recipe, kind.presets, *kind.tasks.values()]
    references += [kind.instance_kinds, kind.extensions]
    assert all(import_reference(reference) for reference in references if reference)


def test_load_returns_the_registered_pipeline_class(storybook, shapes):
    for model, key in ((storybook, "storybook"), (shapes, "auto-encoder")):
        assert get_model_kind(model.config) is MODEL_KINDS[key]
        assert type(model) is import_reference(MODEL_KINDS[key].pipeline)
