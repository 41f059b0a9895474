import numpy as np
import pytest
from pycocotools.coco import COCO

from scenewright import Picture, ScenewrightError
from scenewright.data.folder import Folder
from scenewright.models import synthetic
from scenewright.models.synthetic import generate_set

PROMPTS = ["a red car in the snow by day", "a cat and a dog on the beach at night"]


@pytest.fixture(scope="module")
def dataset_directory(storybook, tmp_path_factory):
    return generate_set(storybook, PROMPTS, tmp_path_factory.mktemp("set"), count=3, seed=5)


def test_pycocotools_and_folder_read_the_same_labels(dataset_directory):
    data, coco = Folder(dataset_directory), COCO(dataset_directory / "annotations/instances.json")
    assert [data[index].captions[0] for index in range(3)] == [*PROMPTS, PROMPTS[0]]
    for annotation in coco.anns.values():
        labels = data[annotation["image_id"] - 1].layers.labels[coco.annToMask(annotation) > 0]
        assert {data.classes[label].name for label in np.unique(labels)} == {
            coco.cats[annotation["category_id"]]["name"]
        }
    assert len(COCO(dataset_directory / "annotations/captions.json").anns) == 3


def test_instance_mask_matches_the_generated_pixels(dataset_directory):
    sample = (data := Folder(dataset_directory))[0]
    pixels, car = np.asarray(sample.image, int), sample.layers.labels == data.classes.get_label("car")
    assert car[pixels[..., 0] > pixels[..., 2] + 100].sum() > 0.25 * car.sum()
    assert (pixels[car].min(-1) > 215).mean() < 0.1  # hardly any snow


def test_resumed_run_is_byte_identical(storybook, dataset_directory, tmp_path, monkeypatch):
    annotate, image_ids = synthetic._build_annotations, []

    def interrupt_once(scene, image_id, *rest):
        image_ids.append(image_id)
        if image_ids == [1, 2]:
            raise KeyboardInterrupt
        return annotate(scene, image_id, *rest)

    monkeypatch.setattr(synthetic, "_build_annotations", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        generate_set(storybook, PROMPTS, tmp_path, count=3, seed=5)
    with pytest.raises(ScenewrightError, match="other prompts"):
        generate_set(storybook, PROMPTS[:1], tmp_path, count=3, seed=5)
    generate_set(storybook, PROMPTS, tmp_path, count=3, seed=5)
    assert image_ids == [1, 2, 2, 3]
    assert all(
        file.read_bytes() == (tmp_path / file.relative_to(dataset_directory)).read_bytes()
        for file in dataset_directory.rglob("*.*n*")
        if file.is_file()
    )
    assert Picture.open(tmp_path / "images/00000002.png").seed == 7
