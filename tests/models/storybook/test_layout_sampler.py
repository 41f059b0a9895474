"""The bundled layout model."""

import itertools

import numpy as np
import pytest

from scenewright import Scene, ScenewrightError, ScenewrightWarning
from scenewright.models.storybook.components import get_layout_model
from scenewright.models.storybook.layout_cache import LayoutCache, create_layout_decoder
from scenewright.models.storybook.layout_sampler import LayoutSampler


def list_attributes(scene):
    """Return the attributes of each instance, from left to right."""
    instances = sorted(
        scene.layers.list_instances(), key=lambda instance: instance.region[1].start + instance.region[1].stop
    )
    return [scene.looks[instance.instance_id] for instance in instances]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("three ducks by a river", [("duck", None)] * 3),
        ("a white cat and a green bus", [("bus", "green"), ("cat", "white")]),
        ("a bunny beside a castle", [("castle", None), ("rabbit", "white")]),
        ("an empty landscape at night", []),
    ],
)
def test_prompt_sets_kinds_counts_and_colors(storybook, text, expected):
    for seed in range(3):
        rows = list_attributes(storybook.plan(text, seed=seed))
        assert sorted((attributes["kind"], attributes.get("colour")) for attributes in rows) == expected


@pytest.mark.parametrize("text", ["a horse on the left and a cow on the right", "a cow to the right of a horse"])
def test_prompt_sets_horizontal_order(storybook, text):
    for seed in range(4):
        assert [attributes["kind"] for attributes in list_attributes(storybook.plan(text, seed=seed))] == [
            "horse",
            "cow",
        ]


def test_proxy_class_becomes_the_kind_in_the_prompt(storybook):
    scene = Scene.from_spec(["sky", {"elephant": [0.3, 0.4, 0.45, 0.45]}])
    for (text, kind), seed in itertools.product([("a dinosaur", "dinosaur"), ("at night", "elephant")], range(3)):
        assert list_attributes(storybook.plan(text, scene=scene, seed=seed))[0]["kind"] == kind


def test_mask_sets_facing_and_prompt_sets_kind(storybook):
    sketch = Scene.from_spec(["sky", {"class": "horse", "box": [0.2, 0.3, 0.6, 0.6], "look": {"facing": "left"}}])
    extracted = storybook.extract(storybook.generate("a horse", scene=sketch, seed=0).image).scene.layers
    for layers, facing in ((extracted, "left"), (extracted.mirror(), "right")):
        for seed, kind in enumerate(["horse"] * 4 + ["lion"] * 2):
            (attributes,) = list_attributes(
                storybook.plan(f"a {kind}", scene=Scene(layers, storybook.classes), seed=seed)
            )
            assert (attributes["kind"], attributes["facing"]) == (kind, facing)


def test_sample_attributes_handles_more_than_max_instances(storybook):
    scene = Scene.from_spec(["grass", *({"sheep": [x / 4, y / 4, 0.2, 0.2]} for x in range(4) for y in range(3))])
    assert [attributes["kind"] for attributes in list_attributes(storybook.plan("sheep", scene=scene, seed=0))] == [
        "sheep"
    ] * 12


def test_plan_matches_generate(storybook):
    text = "a boy and a horse in a meadow"
    assert (
        storybook.generate(text, scene=storybook.plan(text, seed=4), seed=4).image
        == storybook.generate(text, seed=4).image
    )


def test_cast_resolves_class_and_attributes(storybook):
    name, attributes = storybook.cast("a woman with a bun and dark skin in a purple coat")
    assert name == "person"
    assert {"kind": "woman", "hairstyle": "bun", "skin": "dark", "colour": "purple"}.items() <= attributes.items()
    with pytest.raises(ScenewrightError, match="knows no character"):
        storybook.cast("an empty landscape")


def test_unknown_and_inapplicable_attributes_are_reported(storybook):
    scene = Scene.from_spec(
        ["sky", {"class": "zebra", "box": [0.3, 0.4, 0.4, 0.4], "look": {"color": "red", "mood": "sad"}}]
    )
    with pytest.warns(ScenewrightWarning) as records:
        assert set(list_attributes(storybook.plan("", scene=scene, seed=0))[0]) == {"kind", "facing"}
    messages = " ".join(str(record.message) for record in records)
    assert "color: red (did you mean colour?)" in messages
    assert "do not apply to zebra: mood" in messages


def test_cached_logits_match_a_full_forward_pass(storybook):
    network, errors = get_layout_model(storybook.components), []

    class CheckedCache(LayoutCache):
        def compute_next_logits(self, sequence):
            logits = super().compute_next_logits(sequence)
            errors.append(np.abs(logits - network([sequence])[0, -1].numpy()).max())
            return logits

    prompt, rng = storybook.encode_prompt("a girl on the left and two red cars")[0].tolist(), np.random.default_rng(0)
    sampler = LayoutSampler(network, prompt, (16, 16), 0.7, CheckedCache(network, create_layout_decoder(network)))
    assert len(sampler.sample_attributes(sampler.sample_boxes([], np.ones((16, 16), bool), rng), rng)) == 3
    assert max(errors) < 1e-3
