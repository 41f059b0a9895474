import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenewright import Scene, ScenewrightError

SHORT_FORM = "- sky\n- grass: [0, 0.5, 1, 0.5]\n- dog: [0.25, 0.25, 0.5, 0.5]\n"
LONG_FORM = """
size: 512x512
regions:
  - class: Sky-Other-Merged
  - {Class: grass, box: [0, .5, 1, 5e-1]}
  - class: dog
    box: ["0.25", 0.25, 0.5, 0.5]
"""


def test_later_entries_cover_earlier_ones(load_yaml_scene):
    assert load_yaml_scene(SHORT_FORM).shares() == {"sky": 0.375, "grass": 0.375, "dog": 0.25}


def test_long_and_short_forms_agree(load_yaml_scene):
    assert load_yaml_scene(LONG_FORM) == load_yaml_scene(SHORT_FORM)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_bom_utf16_and_crlf_are_accepted(load_yaml_scene, tmp_path, encoding):
    (tmp_path / "A.YML").write_bytes(SHORT_FORM.replace("\n", "\r\n").encode(encoding))
    assert Scene.open(tmp_path / "A.YML") == load_yaml_scene(SHORT_FORM)


def test_no_break_spaces_are_read_as_spaces(load_yaml_scene):
    text = "- class: dog\n  box: [0,0,1,1]"
    assert load_yaml_scene(text.replace(" ", "\xa0")) == load_yaml_scene(text)


def test_polygon_is_scaled_to_size(load_yaml_scene):
    scene = load_yaml_scene("size: 600x300\nregions:\n- sea: [[0, 0], [1, 0], [0, 1]]")
    assert scene.size == (600, 300)
    assert scene.shares() == pytest.approx({"sea": 0.5}, abs=0.01)


def test_adjacent_instances_stay_separate(load_yaml_scene):
    layers = load_yaml_scene("- person: [0, 0, 0.5, 1]\n- person: [0.5, 0, 0.5, 1]").layers
    assert len(layers.list_instances()) == 2
    assert layers.edges()[:, 255].all()


INVALID_SCENES = {
    "- sky\n- dgo: [0, 0, 1, 1]": "entry 2: unknown class 'dgo'",
    "- dog: [10, 20, 100, 100]": "entry 1: box.0.*from 0 to 1",
    "- dog: [0,1, 0,2, 0,5, 0,5]": "entry 1: box",
    "- dog: [0, 0, .nan, 1]": "entry 1: box.2",
    "- dog:": "entry 1: box",
    "- class: dog\n  bbox: [0, 0, 1, 1]": "bbox",
    "- class: dog\n  class: cat": "line 2: 'class' is given twice",
    "- dog: [0, 0, 1, 1\n- cat": "begins on line 1",
    "# é\n- class: dog\n\tbox: [0, 0, 1, 1]": "line 3: indent with spaces",
    "```yaml\n- sky\n```": "line 1: leave out the ```",
    "- &a [1, 2]\n- *a": "aliases",
    "[" * 5000: "nest",
    "[" * 13 + "]" * 13: "nested more than 12 deep",
    "size: 99999x5\nregions: [sky]": "4096",
    "- sky\n" * 1001: "1000",
    "#" * 300_000: "too large",
    "": "not a list",
    "version: 2\nlayers: []": "newer Scenewright",
    "- sky\x01": "control characters",
}


@pytest.mark.parametrize(("text", "message"), INVALID_SCENES.items(), ids=range(len(INVALID_SCENES)))
def test_invalid_scene_raises_with_the_cause(load_yaml_scene, text, message):
    with pytest.raises(ScenewrightError, match=message):
        load_yaml_scene(text)


FRAGMENTS = [*"[]{},\n", "- ", "dog", ": ", "0.5", "  ", "class", "box", "size", "regions", "? ", "!!x "]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25))
def test_arbitrary_text_gives_a_scene_or_scenewright_error(load_yaml_scene, fragments):
    with contextlib.suppress(ScenewrightError):
        assert sum(load_yaml_scene("".join(fragments)).shares().values()) <= 1
