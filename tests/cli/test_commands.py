import json
import os
from pathlib import Path

import pytest
from PIL import Image

from scenewright import Picture, Scene

BEACH = Path(__file__).parents[2] / "examples/beach.yaml"


@pytest.mark.parametrize("arguments", [["--help"], ["scene", "show", BEACH, "--model", "storybook"]])
def test_commands_without_a_network_do_not_import_torch(run_cli_subprocess, arguments):
    result = run_cli_subprocess(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "typer" in imported
    assert "torch" not in imported


@pytest.mark.parametrize(
    "options", [["x" * 10_001], ["a", "--size", 4097], ["a", "--seed", -1], ["a", "--guidance", 101]], ids=range(4)
)
def test_limits_are_checked_before_torch_is_imported(run_cli_subprocess, options, tmp_path):
    result = run_cli_subprocess("generate", *options, cwd=tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (result.returncode, "error: " in result.stderr) == (1, True)
    assert "torch" not in {line.split()[-1] for line in result.stderr.splitlines()}


def test_default_model_generates_offline_without_extras(run_cli_subprocess, tmp_path):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "HF_HUB_OFFLINE": "1"}
    result = run_cli_subprocess("generate", "a dog", "--seed", 3, cwd=tmp_path, env=environment)
    assert result.stdout == "a-dog-3.png\n"
    assert Image.open(tmp_path / "a-dog-3.png").size == (256, 256)
    assert not {"accelerate", "timm"} & {line.split()[-1] for line in result.stderr.splitlines()}


def test_scene_show_as_json(run_cli):
    Path("a.yaml").write_text("size: 40x20\nregions: [sky, grass: [0, 0.75, 1, 0.25]]")
    code, out, _ = run_cli("scene", "show", "a.yaml", "--json")
    assert (code, json.loads(out[0])) == (0, {"width": 40, "height": 20, "classes": {"sky": 0.75, "grass": 0.25}})


def test_model_palette_lists_only_trained_classes(run_cli, storybook):
    assert run_cli("scene", "palette", "-o", "a.gpl", "--model", "storybook")[0] == 0
    names = [line.partition("\t")[2] for line in Path("a.gpl").read_text().splitlines()[4:]]
    assert sorted(names) == storybook.get_info()["classes"]


def test_scene_import_converts_a_label_map(run_cli):
    Image.new("L", (4, 4), 1).save("map.png")
    Path("names.txt").write_text("sky\nsea")
    assert run_cli("scene", "import", "map.png", "--labels", "names.txt", "-o", "scene.png")[0] == 0
    assert Scene.open("scene.png").shares() == {"sea": 1}
    assert "another name" in run_cli("scene", "import", "map.png", "--labels", "names.txt", "-o", "map.png")[2][0]


def test_info(run_cli, tiny_model_directory):
    size = json.loads(run_cli("info", "--json", "--model", tiny_model_directory)[1][0])["transformer"]
    assert (size["layers"], size["width"], size["scene_tokens"], size["image_tokens"]) == (2, 32, 64, 256)
    assert "giraffe" in " ".join(run_cli("info")[1])


def test_seed_gives_the_same_image_alone_and_in_a_batch(run_cli):
    assert run_cli("generate", "a cat", "--seed", 5, "-n", 3, "-o", "many.png")[1] == [
        f"many-{n}.png" for n in (1, 2, 3)
    ]
    run_cli("generate", "a cat", "--seed", 6, "-o", "one.png")
    assert Path("many-2.png").read_bytes() == Path("one.png").read_bytes()
    assert Picture.open("many-1.png").tokens != Picture.open("one.png").tokens


@pytest.mark.parametrize("options", [["-o", "a.png", "--save-scene", "s.png"], ["--seed", 4]])
def test_interrupted_batch_resumes_without_regenerating(run_cli, monkeypatch, options):
    arguments, saved, save = ("generate", "a cat", "-n", 4, *options), [], Picture.save

    def save_or_interrupt(picture, path):
        saved.append(picture.seed)
        if len(saved) == 3:
            raise KeyboardInterrupt
        save(picture, path)

    monkeypatch.setattr(Picture, "save", save_or_interrupt)
    assert run_cli(*arguments)[0] == 130
    code, out, err = run_cli(*arguments)
    assert (code, "after 2 of 4" in err[0]) == (0, True)
    assert [seed - saved[0] for seed in saved] == [0, 1, 2, 2, 3]
    assert sorted(os.listdir()) == sorted(out)
    assert [Picture.open(name).seed - saved[0] for name in out if name.startswith("a")] == [0, 1, 2, 3]


def test_only_an_explicit_output_is_overwritten(run_cli):
    for name in ("a-cat-1.png", "out-1.png", "out.png"):
        Path(name).write_text("mine")
    assert run_cli("generate", "a cat", "--seed", 1)[1] == ["a-cat-1-1.png"]
    assert run_cli("generate", "a cat", "-n", 2, "-o", "out.png")[1] == ["out-2.png", "out-3.png"]
    assert {Path(name).read_text() for name in ("a-cat-1.png", "out-1.png", "out.png")} == {"mine"}
    run_cli("generate", "a cat", "-o", "out.png")
    assert Picture.open("out.png").text == "a cat"


def test_save_scene_does_not_overwrite_a_painted_scene(run_cli):
    arguments = ("generate", "a cow", "-o", "a.png", "--save-scene", "scene.png")
    assert run_cli(*arguments)[1] == run_cli(*arguments)[1] == ["a.png", "scene.png"]
    assert Scene.open("scene.png") == Picture.open("a.png").scene
    Image.new("RGB", (8, 8), "#4682b4").save("scene.png")
    assert "painted scene" in run_cli(*arguments)[2][0]


def test_prompt_cannot_set_the_directory_and_warns_once(run_cli):
    code, out, err = run_cli("generate", "../../a cat xylophone", "--seed", 1, "-n", 2)
    assert (code, out) == (0, ["a-cat-xylophone-1.png", "a-cat-xylophone-2.png"])
    assert len(err) == 1
    assert err[0].startswith("note: ")
    assert "xylophone" in err[0]


def test_edit_changes_one_instance_and_never_its_input(run_cli):
    Path("a.yaml").write_text("[sky, snow: [0, 0.5, 1, 0.5], dog: [0, 0.6, 0.3, 0.3], dog: [0.6, 0.6, 0.3, 0.3]]")
    run_cli("generate", "", "--scene", "a.yaml", "-o", "a.png")
    before = Path("a.png").read_bytes()
    assert run_cli("edit", "a.png", "-o", "b.png", "--replace", "dog#2=cat", "--add", "kite@0.6,0,0.3,0.3")[:2] == (
        0,
        ["b.png"],
    )
    old, new = Picture.open("a.png"), Picture.open("b.png")
    assert {look["kind"] for look in new.looks.values()} - {"poodle"} >= {"cat", "kite"}
    assert new.image.crop((0, 0, 128, 256)) == old.image.crop((0, 0, 128, 256))
    os.link("a.png", "link.png")
    assert "never changes its input" in run_cli("edit", "a.png", "-o", "link.png", "--remove", "dog")[2][0]
    assert Path("a.png").read_bytes() == before


def test_image_without_metadata_is_segmented_and_edited(run_cli):
    Path("a.yaml").write_text("[sky, grass: [0, 0.5, 1, 0.5], elephant: [0.25, 0.45, 0.45, 0.45]]")
    run_cli("generate", "by day", "--scene", "a.yaml", "-o", "a.jpg", "--seed", 0)
    assert (
        run_cli("scene", "extract", "a.jpg", "-o", "scene.png")[0]
        == run_cli("edit", "a.jpg", "-o", "b.png", "--replace", "grass=sand")[0]
        == 0
    )
    assert set(Scene.open("scene.png").shares()) == {"sky", "grass", "elephant"}
    assert set(Picture.open("b.png").scene.shares()) == {"sky", "sand", "elephant"}


def test_kinds_work_in_yaml_scenes(run_cli):
    Path("a.yaml").write_text("[sky, rabbit: [0, 0.6, 0.3, 0.3], girl: [0.6, 0.6, 0.3, 0.3]]")
    assert run_cli("generate", "", "--scene", "a.yaml", "-o", "a.png")[0] == 0
    assert sorted(attributes["kind"] for attributes in Picture.open("a.png").looks.values()) == ["girl", "rabbit"]


def test_kinds_work_in_edit_commands(run_cli):
    def edit(*options):
        assert run_cli("edit", "a.png", "-o", "b.png", "--seed", 0, *options)[0] == 0
        return sorted(attributes["kind"] for attributes in Picture.open("b.png").looks.values())

    Path("a.yaml").write_text("[sky, snow: [0, 0.5, 1, 0.5], dog: [0, 0.6, 0.3, 0.3], person: [0.6, 0.6, 0.3, 0.3]]")
    run_cli("generate", "a lion and a girl", "--scene", "a.yaml", "-o", "a.png", "--seed", 0)
    assert edit("--replace", "dog=Rabbit") == ["girl", "rabbit"]
    assert edit("--replace", "lion=dog") == ["dog", "girl"]
    assert edit("--remove", "girl", "--add", "owl@0.3,0.1,0.3,0.3") == ["lion", "owl"]
    assert [*Picture.open("b.png").scene.looks.values()] == [{"kind": "owl"}]  # a new prompt can still change the lion


@pytest.mark.parametrize("line", ["edit a.png -o b.png --text night", "scene extract a.png -o b.png"])
def test_sketch_is_rejected_as_an_image(run_cli, line):
    Scene.open(BEACH).image.save("a.png")
    code, _, err = run_cli(*line.split())
    assert (code, os.listdir()) == (1, ["a.png"])
    assert "generate --scene" in err[0]


INVALID_COMMANDS = {
    "generate axolotl": "can draw nothing from the words axolotl",
    "generate x --scene nowhere.png": "no such file",
    "generate x --scene file.png": "damaged",
    "generate x --scene folder": "is a directory",
    "generate x --scene wrong.yaml": "unknown class 'griffin'",
    "generate x --model folder": "no config.json",
    "generate x -o file.png/a.png": "not a directory",
    "generate x -o a.txt": "ends in .png",
    f"generate x -o {'a' * 300}.png": "too long",
    "generate x -o file.png --scene file.png": "different files",
    "generate x --size big": "WIDTHxHEIGHT",
    "generate x --size 0": "from 1 to 4096",
    "generate x --seed -1": "seed",
    "generate x --guidance nan": "guidance",
    "generate x --device toaster": "toaster",
    f"generate {'x' * 10_001}": "limit is 10,000",
    "edit file.png -o a.png --remove dog": "damaged",
    "story wrong.yaml -o a.pdf": "not a story",
    "evaluate folder": "not a data set",
    "study folder folder": "no images of the same name",
    "scene show new\nline.png": r"new\nline.png",
    "scene palette -o a.doc": ".gpl",
    "train folder -o model": "not a data set",
    "train folder -o model --preset huge": "unknown preset",
    "data storybook -o new --art folder": "no such file",
}


@pytest.mark.parametrize(("line", "message"), INVALID_COMMANDS.items(), ids=[line[:40] for line in INVALID_COMMANDS])
def test_invalid_input_prints_one_line_and_writes_nothing(run_cli, line, message):
    Path("folder").mkdir()
    Path("file.png").write_text("text")
    Path("wrong.yaml").write_text("- griffin")
    code, out, err = run_cli(*line.split(" "))
    assert (code, out, len(err)) == (1, [], 1)
    assert message in err[0]
    assert sorted(os.listdir()) == ["file.png", "folder", "wrong.yaml"]


def test_ctrl_c_during_imports_prints_no_traceback(run_cli_subprocess, tmp_path):
    (tmp_path / "pydantic.py").write_text("raise KeyboardInterrupt")
    search_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    result = run_cli_subprocess("info", env=os.environ | {"PYTHONPATH": search_path})
    assert (result.returncode, result.stderr) == (130, "")
