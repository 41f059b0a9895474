"""Prompts with words that the bundled model cannot draw."""

import warnings
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import scenewright
from scenewright import Scene, ScenewrightError, ScenewrightWarning
from scenewright.data.storybook.captions import generate_caption
from scenewright.data.storybook.catalog import HAIRSTYLES
from scenewright.data.storybook.world import Storybook
from scenewright.models import model_directory
from scenewright.models.storybook.lexicon import KIND_BY_NOUN
from scenewright.models.storybook.prompt_parser import PromptParser
from scenewright.models.synthetic import generate_set
from scenewright.text.bpe import split_words

pytestmark = pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")


@pytest.fixture(scope="module")
def parser(storybook):
    return PromptParser(storybook.components.text_tokenizer.words, KIND_BY_NOUN)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a yak in a snowy forest", []),
        ("a crowd on the beach", []),
        ("a beach without people", []),
        ("a red yak and a zebra", ["zebra"]),
        ("two yaks chasing a cow", ["cow"]),
        ("a griffin flying over a castle", ["castle"]),
        ("a zebra, a lynx and two ducks", ["duck", "duck", "zebra"]),
    ],
)
def test_only_named_objects_are_added(storybook, text, expected):
    for seed in range(3):
        assert sorted(row["kind"] for row in storybook.plan(text, seed=seed).looks.values()) == expected


@pytest.mark.parametrize(
    "text", ["a crowd", "a committee eating dinner", "un chien", "red", "a fluffy yak", "a tornado"]
)
def test_unusable_prompt_is_rejected(storybook, text):
    with pytest.raises(ScenewrightError, match=f"can draw nothing from the words .*{text.split()[-1]}"):
        storybook.generate(text)


def test_rejection_suggests_words_and_bundled_models(storybook, tmp_path, monkeypatch):
    with pytest.raises(ScenewrightError, match=r"spelling are giraffe.*--model photo"):
        storybook.plan("a jiraffe")
    with pytest.raises(ScenewrightError, match="--model shapes knows"):
        storybook.plan("a hexagon")
    (tmp_path / "nature").mkdir()
    for name, content in {"config": "{}", "words": '["glacier"]', "synonyms": '{"fjord": "glacier"}'}.items():
        (tmp_path / f"nature/{name}.json").write_text(content)
    monkeypatch.setattr(model_directory, "BUNDLED_MODELS_DIRECTORY", tmp_path)
    with pytest.raises(ScenewrightError, match="--model nature knows"):
        storybook.plan("a glacier by a fjord")


def test_unusable_prompt_is_rejected_by_edit_and_before_a_dataset_is_started(storybook, tmp_path):
    with pytest.raises(ScenewrightError, match="can draw nothing"):
        storybook.edit(storybook.generate("", seed=0), text="a yak")
    with pytest.raises(ScenewrightError, match="can draw nothing"):
        generate_set(storybook, ["a dog", "a yak"], tmp_path / "set")
    assert not (tmp_path / "set").exists()


def test_unusable_prompt_is_allowed_with_a_scene_and_for_captions(storybook):
    with pytest.warns(ScenewrightWarning, match="yak"):
        assert storybook.plan("a yak", scene=Scene.from_spec(["sand"]), seed=0).shares() == {"sand": 1}
    assert storybook.allow_unusable_prompts().plan("a yak", seed=0).looks == {}
    with pytest.raises(ScenewrightError, match="can draw nothing"):
        storybook.plan("a yak")


def test_model_without_a_layout_model_rejects_a_prompt_without_known_words(request):
    model = scenewright.load(request.config.rootpath / "tests/stored/1/model", "cpu")
    with pytest.raises(ScenewrightError, match=r"words giraffe;.*--model storybook knows"):
        model.generate("a giraffe")


@pytest.mark.parametrize("description", ["a wombat", "a wombat with a backpack", "a plumber in a red coat"])
def test_unknown_character_is_rejected(storybook, description):
    with pytest.raises(ScenewrightError, match="knows no character"):
        storybook.cast(description)


def test_character_is_the_subject_of_its_description(storybook):
    assert {storybook.cast("a shy girl with a kite", seed)[1]["kind"] for seed in range(6)} == {"girl"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a zebra sleeping", "sleeping"),
        ("a girl riding a horse and feeding a cat", "feeding"),
        ("a cat sleeping under a rainbow", None),
        ("a sad dog and a boy", "sad"),
        ("a pink zebra under a green sky", "pink, green"),
        ("a dog in a coat", "coat"),
        ("a sad girl in a red coat waving", None),
        ("a big pink elephant and a rainbow kite under a blue sky", None),
    ],
)
def test_words_without_effect_are_reported(storybook, text, expected):
    with warnings.catch_warnings(record=True, action="always") as records:
        storybook.encode_prompt(text)
    assert [str(record.message).split(": ")[-1] for record in records] == ([expected] if expected else [])


def test_training_captions_are_unchanged_and_their_objects_are_found(parser, art):
    def merge_kinds(kind):
        is_person = kind in (*HAIRSTYLES, "grandpa", "grandma")  # "an old man" is a grandpa
        return "person" if is_person else {"poodle": "dog", "taxi": "car", "teddy bear": "bear"}.get(kind, kind)

    for index, spec in enumerate(map(Storybook(1000, art=art).get_sample_spec, range(1000))):
        caption = generate_caption(spec.background, spec.instances, Random(index))
        parsed = parser.parse(words := split_words(caption.text))
        assert (parsed.words[: len(words)], parsed.has_learned_words) == (words, False)
        named = {merge_kinds(item.attributes.kind) for _, group in caption.instance_phrases for item in group}
        assert {merge_kinds(mention.kind) for mention in parsed.mentions} == named, caption.text


WORDS = ["a", "two", "pair", "of", "no", "red", "orange", "dog", "teddy", "bear", "yak", "limping", ",", "and", "in"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=12))
def test_parsed_words_are_a_subsequence_without_unknown_words(parser, words):
    remaining = iter(words := split_words(" ".join(words)))
    assert all(word in remaining and word not in ("yak", "limping", "no") for word in parser.parse(words).words)
