import pytest
from PIL import Image

import scenewright
from scenewright import Picture, ScenewrightError
from scenewright.models.synthetic import generate_set

CALLS = {
    "generate scene": lambda model, _: model.generate("a dog", scene="mask.png"),
    "generate_many scene": lambda model, _: model.generate_many("a dog", 2, scene=Image.new("RGB", (8, 8))),
    "plan scene": lambda model, _: model.plan("a dog", scene=""),
    "generate text": lambda model, _: model.generate(["a dog"]),
    "plan text": lambda model, _: model.plan(None),
    "cast text": lambda model, _: model.cast(3),
    "string seed": lambda model, _: model.generate("a dog", seed="1"),
    "float seed": lambda model, _: model.generate("a dog", seed=1.5),
    "string size": lambda model, _: model.generate("a dog", size="320x224"),
    "list size": lambda model, _: model.generate("a dog", size=[320, 224]),
    "float size": lambda model, _: model.generate("a dog", size=(320.0, 224.0)),
    "string guidance": lambda model, _: model.generate("a dog", guidance="high"),
    "string count": lambda model, _: model.generate_many("a dog", "2"),
    "edit picture": lambda model, picture: model.edit(picture.image, text="a cat"),
    "edit scene": lambda model, picture: model.edit(picture, scene="scene.png"),
    "edit mask": lambda model, picture: model.edit(picture, mask="mask.png"),
    "edit text": lambda model, picture: model.edit(picture, text=5),
    "extract image": lambda model, _: model.extract("photo.jpg"),
    "save path": lambda _, picture: picture.save(None),
    "open path": lambda _, picture: Picture.open(picture.image),
    "open classes": lambda *_: Picture.open("a.png", ["sky"]),
    "load model": lambda *_: scenewright.load(None),
    "load engine": lambda *_: scenewright.load(engine=["onnx"]),
    "generate_set prompts": lambda model, _: generate_set(model, "a dog", "output"),
    "generate_set model": lambda *_: generate_set("storybook", ["a dog"], "output"),
}


@pytest.fixture(scope="module")
def picture(storybook):
    return storybook.generate("a dog", seed=0)


@pytest.mark.parametrize("case", CALLS)
def test_wrong_type_error_names_the_parameter(storybook, picture, case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ScenewrightError, match=f"^{case.split()[1]} must be .*, got "):
        CALLS[case](storybook, picture)
