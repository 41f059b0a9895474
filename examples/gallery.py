"""Remakes the README's gallery: the first sketches of each model with their prompts, and its images at seed 0."""

from pathlib import Path

import yaml
from PIL import Image, ImageDraw, ImageFont

import scenewright
from scenewright import Scene

EXAMPLES = Path(__file__).parent
STORYBOOK_PROMPTS = {
    "beach": "a dog and a kite at sunset",
    "farm": "a cow on a farm in the morning",
    "winter": "a boy and a teddy at night",
}
SIDE, GAP, CAPTION_HEIGHT = 256, 8, 32

cases = [
    ("landscape", f"{sketch['subject']} {sketch['light']}", Scene.from_spec(sketch["scene"]))
    for sketch in yaml.safe_load((EXAMPLES / "landscapes.yaml").read_text("utf-8"))[:3]
]
cases += [("storybook", prompt, Scene.open(EXAMPLES / f"{name}.yaml")) for name, prompt in STORYBOOK_PROMPTS.items()]
models = {name: scenewright.load(name) for name in ("landscape", "storybook")}
sheet = Image.new("RGB", (len(cases) * (SIDE + GAP) - GAP, 2 * SIDE + CAPTION_HEIGHT), "white")
for column, (name, prompt, scene) in enumerate(cases):
    left = column * (SIDE + GAP)
    sheet.paste(scene.image.resize((SIDE, SIDE)), (left, 0))
    sheet.paste(models[name].generate(prompt, scene=scene, seed=0).image, (left, SIDE + CAPTION_HEIGHT))
    center = (left + SIDE // 2, SIDE + CAPTION_HEIGHT // 2)
    ImageDraw.Draw(sheet).text(center, prompt, "black", ImageFont.load_default(15), anchor="mm")
sheet.save(EXAMPLES.parent / "docs/gallery.png")
