import numpy as np
import pytest
import torch

from scenewright import ScenewrightError
from scenewright.evaluation.ablation import VARIANTS, ablate
from scenewright.evaluation.context import FeatureExtractorConfig
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.training.token_cache import TokenDataset
from scenewright.training.tokenization import EXACT_SCENE_INDEX

pytestmark = pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")


@pytest.fixture(scope="module")
def ablation(storybook_dataset, dino, tmp_path_factory):
    """Its directory, its options and its report."""
    empty, directory = tmp_path_factory.mktemp("empty"), tmp_path_factory.mktemp("ablation")
    extractor_config = FeatureExtractorConfig(dino, str(empty), str(empty / "missing"), str(empty / "missing"))
    options = {"preset": "tiny", "steps": 2, "count": 2, "probe_image_count": 2, "extractor_config": extractor_config}
    return directory, options, ablate(storybook_dataset, directory, **options)


def test_all_variants_share_one_reference_value(ablation):
    distances = [ablation[2][f"fd_{variant.key}"] for variant in VARIANTS]
    assert np.isfinite([metric.value for metric in distances]).all()
    assert len({metric.real for metric in distances}) == 1
    assert [m.key for m in ablation[2].metrics if m.key.startswith("miou")] == ["miou_given", "miou_position"]


def test_variants_share_encoders_and_exclude_the_test_set(ablation, storybook_dataset):
    shared = MakeASceneComponents.load(ablation[0] / "tokenizers")
    for name in {part for variant in VARIANTS for part in (variant.transformer, variant.decoder)}:
        components = MakeASceneComponents.load(ablation[0] / name)
        encoders = (model.image_tokenizer.encoder.parameters() for model in (components, shared))
        assert all(map(torch.equal, *encoders, strict=True))
        assert {(record.steps, record.training_size) for record in components.config.history} == {
            (2, len(storybook_dataset) - 4)
        }


def test_only_the_base_variant_has_constant_scene_tokens(ablation):
    for name, constant in (("sceneless", True), ("prefix", False)):
        cache = TokenDataset(sorted(ablation[0].glob(f"{name}/training/tokens/*")))
        scenes = cache.sample_batch(32, np.random.default_rng(0)).scene[:, EXACT_SCENE_INDEX]
        assert bool((scenes == scenes[0]).all()) == constant


def test_other_settings_are_refused(ablation, storybook_dataset):
    directory, options, _ = ablation
    with pytest.raises(ScenewrightError, match="other steps"):
        ablate(storybook_dataset, directory, **options | {"steps": 3})
