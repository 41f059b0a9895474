"""Runs the manual's examples: each page from top to bottom, in its own directory."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer
import yaml
from PIL import Image

import scenewright
from scenewright.cli import app
from scenewright.story.schema import read_story

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("src/scenewright/weights/*/README.md"))]
# These take minutes, serve until stopped, or need downloads or the reader's own data. They are only parsed.
PARSE_ONLY_PATTERN = re.compile(
    r"scenewright (train|evaluate|ablate|studio|study|upload|data)|--model (photo|my-|with-|your-)|panoptic_"
)


def read_code_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def parse_command(arguments):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    command.make_context("scenewright", arguments)


@pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if read_code_blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, run_cli, storybook):
    shutil.copytree(ROOT / "examples", "examples")
    scenewright.Scene.open("examples/beach.yaml").save("sketch.png")
    storybook.generate("a cat in a meadow", seed=0).save("drawing.jpg")
    Image.new("L", (8, 8), 1).save("mask.png")
    Path("names.txt").write_text("sky\ngrass\n")
    for language, code in read_code_blocks(page):
        if language == "python":
            exec(code, {})
        elif language == "json":
            assert all(map(json.loads, code.splitlines()))
        elif language == "yaml" and isinstance(content := yaml.safe_load(code), list):
            assert scenewright.Scene.from_spec(content).shares()
        elif language == "yaml":
            Path("story.yaml").write_text(code, "utf-8")
            assert len(read_story(Path("story.yaml")).pages) == len(content["pages"])
        for line in re.findall(r"\bscenewright [a-z].*", "" if language else code):
            arguments = shlex.split(re.sub(r"\[--.*?\]| #.*", "", line))[1:]
            if PARSE_ONLY_PATTERN.search(line):
                parse_command(arguments)
            else:
                status, _, errors = run_cli(*arguments)
                assert status == 0, (line, errors)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
