"""Remakes docs/shapes.png: a random image of each shape, the first of them changed into each, and two blends."""

from pathlib import Path

from PIL import Image

import scenewright

WORDS = ("star", "circle", "triangle", "square", "pentagon", "hexagon", "heptagon", "octagon", "nonagon")
SIDE, GAP = 96, 4

model = scenewright.load("shapes")
generated = [model.generate(word, seed=seed, size=SIDE) for seed, word in enumerate(WORDS, start=1)]
rows = [
    [picture.image for picture in generated],
    [model.edit(generated[0], text=word).image for word in WORDS],
    model.blend(("star", "circle"), (model.latent(3), model.latent(3)), len(WORDS), SIDE),
    model.blend(("pentagon", "pentagon"), (model.latent(3), model.latent(4)), len(WORDS), SIDE),
]
sheet = Image.new("RGB", (len(WORDS) * (SIDE + GAP) - GAP, len(rows) * (SIDE + GAP) - GAP), "white")
for y, row in enumerate(rows):
    for x, image in enumerate(row):
        sheet.paste(image, (x * (SIDE + GAP), y * (SIDE + GAP)))
sheet.save(Path(__file__).parents[1] / "docs/shapes.png", optimize=True)
