import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenewright import ScenewrightError
from scenewright.io.file_io import InMemoryFile, read_text
from scenewright.scene.io.categories import DatasetCategory, build_classes, read_categories


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "# classes\nsky #0000ff\ntea pot  255, 128, 0\n\n"),
        ("a.txt", "sky:0,0,255::\r\ntea pot:255,128,0::\r\n"),
        ("a.txt", "1\ttea pot\t255 128 0\n\n0\tsky\t0 0 255"),
        ("a.csv", "ID;Class Name;Color\n0;sky;blue\n1;tea pot;#FF8000\n;;\n"),
        ("a.yaml", "classes:\n  - {name: sky, colour: blue}\n  - {name: tea pot, colour: [255, 128, 0]}"),
        ("a.json", '{"categories": [{"id": 0, "name": "sky", "color": [0, 0, 255]}, {"id": 1, "name": "tea pot", "color": "#ff8000"}]}'),  # noqa: E501
    ],
)  # fmt: skip
def test_all_formats_give_the_same_categories(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    actual = {(entry.id, entry.name, entry.colour) for entry in read_categories(tmp_path / name)}
    assert actual == {(0, "sky", "#0000ff"), (1, "tea pot", "#ff8000")}


@pytest.mark.parametrize("content", ["grass: green\nsky: #0000ff", "- name: sky\n  colour: #0000FF  # blue"])
def test_unquoted_yaml_color_is_rejected_with_its_line(tmp_path, content):
    (tmp_path / "a.yaml").write_text(content)
    with pytest.raises(ScenewrightError, match=r"line 2: .*quotes around the colour"):
        read_categories(tmp_path / "a.yaml")


def test_table_without_a_name_column_is_rejected(tmp_path):
    (tmp_path / "a.csv").write_text("id,colour,thing\n0,#0000ff,false\n")
    with pytest.raises(ScenewrightError, match="one called name"):
        read_categories(tmp_path / "a.csv")


@given(st.sampled_from(["txt", "csv", "yaml", "json"]), st.text('01 ,;:#"[]{}-\nname', max_size=30))
def test_arbitrary_text_gives_categories_or_scenewright_error(tmp_path, suffix, content):
    (path := tmp_path / f"a.{suffix}").write_text(content)
    try:
        assert read_categories(path)
    except ScenewrightError as error:
        assert path.name in str(error)


def test_coco_classes_keep_their_colors_and_others_get_distinct_ones(coco):
    assert build_classes([DatasetCategory(id=0, name="Sky-Other-Merged"), DatasetCategory(id=1, name="dog")]) is coco
    classes = build_classes(
        [DatasetCategory(id=0, name="sky"), *(DatasetCategory(id=1, name=f"n{n}", colour="red") for n in range(99))]
    )
    assert classes[0].colour == coco[coco.get_label("sky")].colour
    assert min(math.dist(a.rgb, b.rgb) for a, b in itertools.combinations(classes.entries, 2)) > 24
    assert len({entry.id for entry in classes.entries}) == 100


@given(
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\ufeff\0")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_read_text_round_trips_unicode(text, encoding):
    assert read_text(InMemoryFile(text.encode(encoding), "a.txt")) == text


def test_read_text_rejects_other_code_pages():
    with pytest.raises(ScenewrightError, match="save it as UTF-8"):
        read_text(InMemoryFile("a.jpg,Собака бежит по пляжу\n".encode("cp1251"), "a.csv"))


def test_class_names_are_unicode_normalized(tmp_path):
    (tmp_path / "names.txt").write_text("sky\ncafe\u0301\n", "utf-8")
    classes = build_classes(read_categories(tmp_path / "names.txt"))
    assert classes.get_label("caf\xe9") == classes.get_label("cafe\u0301") != classes.get_label("sky")


def test_cvat_parts_and_actions_are_skipped(tmp_path):
    (tmp_path / "labelmap.txt").write_text("# label:color_rgb:parts:actions\ndog:250,50,83:head,paw:running\n")
    assert read_categories(tmp_path / "labelmap.txt") == (DatasetCategory(id=0, name="dog", colour="#fa3253"),)


@pytest.mark.parametrize(
    ("name", "class_count", "thing_count", "example"),
    [
        ("ade20k", 150, 115, (3, "sky", "#06e6e6")),
        ("camvid", 11, 3, (8, "car", "#400080")),
        ("cityscapes", 31, 10, (26, "car", "#00008e")),
        ("coco-stuff", 171, 80, (156, "sky", None)),
        ("voc", 20, 20, (15, "person", "#c08080")),
    ],
)
def test_builtin_lists_have_their_published_classes(name, class_count, thing_count, example):
    categories = [entry for entry in read_categories(name) if not entry.is_void]
    classes = build_classes(categories)
    assert (len(classes), sum(entry.thing for entry in classes.entries)) == (class_count, thing_count)
    assert example in [(entry.id, entry.name, entry.colour) for entry in categories]


def test_file_takes_precedence_over_a_builtin_list(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "voc").write_text("sky")
    (tmp_path / "camvid").mkdir()
    assert (len(read_categories("voc")), len(read_categories("camvid"))) == (1, 12)
    with pytest.raises(ScenewrightError, match="built-in class list: ade20k, camvid"):
        read_categories("ade")
