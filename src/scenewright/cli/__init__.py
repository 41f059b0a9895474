"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import sys
import warnings
from typing import Any

import typer

from scenewright.cli import blend, data, data_generate, edit, evaluate, generate, scene, serve, story, train
from scenewright.errors import ScenewrightError, ScenewrightWarning, make_printable

EXTRA_BY_MODULE = {
    **dict.fromkeys(("accelerate", "tensorboard", "timm", "torchvision"), "train"),
    **dict.fromkeys(("braceexpand", "defusedxml", "fsspec", "pyarrow", "pycocotools", "webdataset"), "train"),
    "face_alignment": "label",
    "torch_fidelity": "evaluate",
    "transformers": "photo",
    **dict.fromkeys(("fpdf", "fontTools", "manimgx_fonts", "pymupdf_fonts", "uharfbuzz"), "story"),
    **dict.fromkeys(("fastapi", "starlette", "uvicorn"), "studio"),
}

app = typer.Typer(
    help="Generate an image from a prompt and an optional sketch of its layout.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(generate.generate)
app.command()(edit.edit)
app.command()(blend.blend)
app.command()(story.story)
app.command()(serve.studio)
app.command()(generate.info)
app.command()(train.train)
app.command()(train.upload)
app.command()(evaluate.evaluate)
app.command()(evaluate.ablate)
app.command()(serve.study)
app.add_typer(scene.app, name="scene")
data.app.command()(data_generate.generate)
app.add_typer(data.app, name="data")


def _print_message(prefix: str, message: object) -> None:
    print(f"{prefix}: {make_printable(message)}", file=sys.stderr)


def _show_warning(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
    _print_message("note" if issubclass(category, ScenewrightWarning) else "warning", message)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may not be able to encode a class name
    warnings.showwarning = _show_warning
    warnings.filterwarnings("ignore", module="PIL")  # about unusual metadata, and sizes that `read_image` rejects
    try:
        app()
    except ScenewrightError as error:
        _print_message("error", error)
        sys.exit(1)
    except ModuleNotFoundError as error:
        if error.name not in EXTRA_BY_MODULE:
            raise
        # The `evaluate` extra includes the others that these two commands need.
        extra = "evaluate" if sys.argv[1] in ("evaluate", "ablate") else EXTRA_BY_MODULE[error.name]
        _print_message("error", f"this needs {error.name}: run pip install 'scenewright[{extra}]'")
        sys.exit(1)
