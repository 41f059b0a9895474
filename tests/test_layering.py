import ast
from pathlib import Path

import scenewright
from scenewright.models.make_a_scene.instance_conditioning import InstanceConditioner, create_instance_conditioner
from scenewright.networks.config import MakeASceneConfig
from scenewright.training.presets import PRESETS

ORDER = [
    "io",
    "networks scene text",
    "sampling data",
    "models",
    "training",
    "autoencoder",
    "evaluation story",
    "cli studio",
]
LAYERS = {package: level for level, packages in enumerate(ORDER) for package in packages.split()}
ROOT = Path(scenewright.__file__).parent
MODEL_CLASSES = ("Pipeline", "MakeASceneConfig", "ControlARConfig", "AutoencoderConfig", "Recipe")


def walk_runtime_nodes(node):
    """Skip `if TYPE_CHECKING` blocks, which create no dependency at run time."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from walk_runtime_nodes(child)


def list_nodes(pattern, node_type):
    for path in ROOT.glob(pattern):
        nodes = walk_runtime_nodes(ast.parse(path.read_text("utf-8")))
        yield from ((path.relative_to(ROOT), node) for node in nodes if isinstance(node, node_type))


def list_imports(pattern):
    """Yield each file with the dotted name of each of its imports, as a list."""
    for path, node in list_nodes(pattern, ast.Import | ast.ImportFrom):
        assert not getattr(node, "level", 0), f"{path} has a relative import"
        module = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
        yield from ((path, module + alias.name.split(".")) for alias in node.names)


def test_each_package_imports_only_from_its_own_layer_and_below():
    for path, (package, *inner) in list_imports("**/*.py"):
        if package == "scenewright" and path != Path("__main__.py"):
            assert LAYERS.get(inner[0], 0) <= LAYERS.get(path.parts[0], 0), path


def test_every_module_has_a_layer():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYERS)
    assert {path.stem for path in ROOT.glob("*.py")} == {"__init__", "__main__", "errors"}


def test_networks_do_no_io_and_scenes_need_no_torch():
    assert not [path for path, name in list_imports("networks/**/*.py") if {"pathlib", "safetensors", "io"} & set(name)]
    assert not [path for path, name in list_imports("scene/**/*.py") if name[0] == "torch" or "networks" in name]


def find_importers(*modules):
    """Return the files outside the storybook model that import any of `modules`."""
    prefixes = tuple(f"scenewright.{module}" for module in modules)
    paths = {path for path, name in list_imports("**/*.py") if ".".join(name).startswith(prefixes)}
    return {path.as_posix() for path in paths if not path.is_relative_to("models/storybook")}


def test_generic_code_does_not_import_the_storybook_model():
    """The layout task is the storybook's own training stage, and is reached only through the registry."""
    assert find_importers("models.storybook") == {"training/tasks/layout.py"}
    assert not find_importers("training.tasks.layout")


def test_photo_models_have_no_box_component():
    for name in ("small", "landscape", "base", "paper-256"):
        config = MakeASceneConfig(
            architecture=PRESETS[name].architecture, text_vocab_size=5, labels=(0,), thing_labels=(0,)
        )
        assert type(create_instance_conditioner(config)) is InstanceConditioner, name


def test_no_code_branches_on_the_class_of_a_model():
    """A check for the base class `Pipeline` validates an argument's type, and does not distinguish kinds."""
    calls = [(path, call) for path, call in list_nodes("**/*.py", ast.Call) if ast.unparse(call.func) == "isinstance"]
    checks = [(path, classes) for path, call in calls if (classes := ast.unparse(call.args[1])) != "Pipeline"]
    assert not [path for path, classes in checks if any(name in classes for name in MODEL_CLASSES)]
