import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageDraw, ImageFilter

from scenewright import Scene, ScenewrightError, ScenewrightWarning
from scenewright.scene.io import subsampling

SKY, SAND, DOG, CAR, TRUCK = (70, 130, 180), (254, 212, 124), (0, 226, 252), (0, 0, 142), (0, 0, 70)
EXPECTED_FRACTIONS = {"sky": 0.4375, "sand": 0.4375, "dog": 0.125}


def draw_sketch(top=SKY, bottom=SAND, middle=DOG, side=256):
    image = Image.new("RGB", (side, side), top)
    image.paste(bottom, (0, side // 2, side, side))
    image.paste(middle, (side // 4, 3 * side // 8, 3 * side // 4, 5 * side // 8))
    return image


@pytest.fixture
def reopen_sketch(tmp_path):
    def save_and_open(image, name="sketch.png", **options):
        image.save(tmp_path / name, **options)
        return Scene.open(tmp_path / name)

    return save_and_open


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
VARIANTS = {
    "clean": (draw_sketch(), "a.png", {}),
    "indexed": (draw_sketch().quantize(8), "a.png", {}),
    "rgba with a profile": (draw_sketch().convert("RGBA"), "a.png", {"icc_profile": SRGB}),
    "damaged profile": (draw_sketch(), "a.png", {"icc_profile": b"nonsense"}),
    "resized": (draw_sketch().resize((333, 333), Image.Resampling.LANCZOS), "a.png", {}),
    "soft brush": (draw_sketch().filter(ImageFilter.GaussianBlur(6)), "a.png", {}),
    "very soft and large": (draw_sketch(side=1024).filter(ImageFilter.GaussianBlur(30)), "a.png", {}),
    "jpeg": (draw_sketch(), "A.JPG", {"quality": 75}),
    "low-quality jpeg": (draw_sketch().resize((250, 250)), "a.jpeg", {"quality": 35}),
    "webp": (draw_sketch(), "a.webp", {}),
    "bmp": (draw_sketch(), "a.bmp", {}),
    "slightly shifted color": (draw_sketch(top=(73, 127, 184)), "a.png", {}),
}


@pytest.mark.parametrize(("image", "name", "options"), VARIANTS.values(), ids=VARIANTS)
def test_scene_is_independent_of_brush_and_file_format(reopen_sketch, image, name, options):
    scene = reopen_sketch(image, name, **options)
    assert scene.shares() == pytest.approx(EXPECTED_FRACTIONS, abs=0.02)
    assert len(scene.layers.list_instances()) == 1


@given(st.lists(st.integers(0, 132), min_size=3, max_size=3, unique=True), st.floats(0.5, 6), st.booleans())
def test_blend_never_becomes_a_third_class(coco, reopen_sketch, labels, blur, as_jpeg):
    image = draw_sketch(*(coco[label].rgb for label in labels)).filter(ImageFilter.GaussianBlur(blur))
    assert set(reopen_sketch(image, "a.jpg" if as_jpeg else "a.png").shares()) == {coco[label].name for label in labels}


def test_blend_equal_to_a_present_class_color_is_ignored(reopen_sketch):
    """The midpoint of the car color and black is exactly the truck color."""
    image = Image.new("RGB", (400, 400))
    image.paste(CAR, (60, 60, 260, 260))
    image = image.filter(ImageFilter.GaussianBlur(14))
    image.paste(TRUCK, (340, 340, 380, 380))
    fractions = reopen_sketch(image).shares()
    assert fractions == pytest.approx({"car": 0.25, "truck": 0.01}, rel=0.08)


def test_exif_rotation_is_applied(reopen_sketch):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert reopen_sketch(draw_sketch().transpose(Image.Transpose.ROTATE_90), exif=exif) == reopen_sketch(draw_sketch())


def test_transparent_and_black_are_unlabeled(reopen_sketch):
    image = draw_sketch(bottom=(0, 0, 0)).convert("RGBA")
    image.paste((*CAR, 0), (0, 0, 256, 64))
    assert reopen_sketch(image).shares() == {"sky": 0.1875, "dog": 0.125}


def test_white_canvas_is_unlabeled_with_a_warning(reopen_sketch):
    image = draw_sketch("white", "white")
    image.paste("white", (120, 120, 136, 136))
    with pytest.warns(ScenewrightWarning, match="white.*unpainted"):
        assert reopen_sketch(image).shares() == {"dog": 0.125 - 1 / 256, "snow": 1 / 256}


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_white_that_meets_the_top_edge_is_unlabeled(reopen_sketch, name):
    with pytest.warns(ScenewrightWarning, match="top edge.*unpainted canvas$"):
        assert reopen_sketch(draw_sketch(top="white"), name).shares() == pytest.approx(
            {"sand": 0.4375, "dog": 0.125}, abs=0.01
        )


def test_white_below_a_band_is_snow_and_the_warning_says_so(reopen_sketch):
    image = Image.new("RGB", (64, 64), "white")
    image.paste(SAND, (0, 32, 64, 48))
    with pytest.warns(ScenewrightWarning, match="other white as snow"):
        assert reopen_sketch(image).shares() == {"sand": 0.25, "snow": 0.25}


@pytest.mark.filterwarnings("error")
def test_white_ground_is_snow(reopen_sketch):
    assert reopen_sketch(draw_sketch(bottom="white")).shares()["snow"] == 0.4375


def test_gray_house_on_white_is_not_an_id_map(reopen_sketch):
    with pytest.warns(ScenewrightWarning):
        assert set(reopen_sketch(draw_sketch("white", "white", (70, 70, 70)).resize((300, 300))).shares()) == {"house"}


@pytest.mark.parametrize("color", [(255, 0, 255), (162, 171, 152)], ids=["far from all", "between sky and sand"])
def test_unknown_color_error_names_the_nearest_classes(reopen_sketch, color):
    with pytest.raises(ScenewrightError, match=f"#{bytes(color).hex()}.*nearest: [a-z ]+ #"):
        reopen_sketch(draw_sketch(middle=color))


@pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")
def test_small_region_of_unknown_color_joins_its_neighbor(reopen_sketch):
    image = draw_sketch()
    ImageDraw.Draw(image).ellipse((10, 10, 16, 16), (255, 0, 255))
    assert reopen_sketch(image).shares() == EXPECTED_FRACTIONS


def test_merging_a_visible_region_of_unknown_color_warns(reopen_sketch):
    image = draw_sketch()
    image.paste((255, 0, 255), (10, 10, 24, 24))
    with pytest.warns(ScenewrightWarning, match="small area in #ff00ff"):
        assert reopen_sketch(image).shares() == EXPECTED_FRACTIONS


@pytest.mark.parametrize("side", [12, 16, 24, 40, 48])
@pytest.mark.parametrize("background", ["sky", "grass"])
def test_small_objects_survive_jpeg_quality_75(coco, reopen_sketch, side, background):
    """Every thing class, as a disc or a square at a random offset from the JPEG block grid."""
    rng, cell = np.random.default_rng(side), side + 32
    label_map = Image.new("L", (9 * cell, 9 * cell), coco.get_label(background))
    draw = ImageDraw.Draw(label_map)
    thing_labels = [label for label, entry in enumerate(coco.entries) if entry.thing]
    for index, label in enumerate(thing_labels):
        x, y = np.array(divmod(index, 9)) * cell + rng.integers(8, 24, 2)
        (draw.rectangle if index % 2 else draw.ellipse)((x, y, x + side - 1, y + side - 1), label)
    expected, palette = np.asarray(label_map), np.array([entry.rgb for entry in coco.entries], np.uint8)
    layers = reopen_sketch(Image.fromarray(palette[expected]), "a.jpg", quality=75).layers
    assert sorted(instance.label for instance in layers.list_instances()) == thing_labels
    for label in thing_labels:
        intersection, union = (
            (layers.labels == label) & (expected == label),
            (layers.labels == label) | (expected == label),
        )
        assert intersection.sum() / union.sum() > 0.6


def test_adjacent_small_objects_survive_jpeg(reopen_sketch):
    image = Image.new("RGB", (96, 96), SKY)
    image.paste((220, 20, 60), (21, 35, 35, 49))
    image.paste(CAR, (35, 35, 49, 49))
    expected = {"sky": 1 - 392 / 96**2, "person": 196 / 96**2, "car": 196 / 96**2}
    assert reopen_sketch(image, "a.jpg", quality=75).shares() == pytest.approx(expected, rel=0.2)


@pytest.fixture
def subsample_by_4(monkeypatch):
    """Parse a sketch of about 256 pixels as one of 12 megapixels is parsed."""
    monkeypatch.setattr(subsampling, "MAX_SAMPLE_COUNT", 64**2)


@pytest.mark.usefixtures("subsample_by_4")
class TestSubsampledSketch:
    @given(st.integers(200, 256), st.integers(200, 256), st.integers(0, 2**16))
    def test_exact_colors_keep_every_pixel(self, coco, reopen_sketch, width, height, seed):
        expected = np.random.default_rng(seed).choice([coco.get_label("sky"), coco.get_label("sand")], (height, width))
        palette = np.array([entry.rgb for entry in coco.entries], np.uint8)
        assert np.array_equal(reopen_sketch(Image.fromarray(palette[expected]), "a.bmp").layers.labels, expected)

    @given(st.lists(st.integers(0, 132), min_size=3, max_size=3, unique=True), st.floats(0.5, 6), st.booleans())
    @pytest.mark.filterwarnings("ignore:the white")
    def test_blend_never_becomes_a_third_class(self, coco, reopen_sketch, labels, blur, as_jpeg):
        image = draw_sketch(*(coco[label].rgb for label in labels)).filter(ImageFilter.GaussianBlur(blur))
        scene = reopen_sketch(image, "a.jpg" if as_jpeg else "a.png")
        assert set(scene.shares()) == {coco[label].name for label in labels}

    def test_edges_have_full_resolution(self, reopen_sketch):
        image = draw_sketch()
        ImageDraw.Draw(image).ellipse((61, 61, 194, 194), DOG)
        labels = reopen_sketch(image.filter(ImageFilter.GaussianBlur(1))).layers.labels
        assert (labels != reopen_sketch(image).layers.labels).sum() < 30

    def test_sharp_corner_is_not_a_second_instance(self, reopen_sketch):
        for offset in range(8):
            image = Image.new("RGB", (256, 256), SKY)
            ImageDraw.Draw(image).polygon([(20, 200), (60, 230), (230 + offset, 20 + 3 * offset)], DOG)
            assert len(reopen_sketch(image.filter(ImageFilter.GaussianBlur(0.6))).layers.list_instances()) == 1

    @pytest.mark.parametrize("top", [20, 21, 22, 23])
    def test_thin_lines_are_kept(self, reopen_sketch, top):
        image = draw_sketch()
        image.paste(CAR, (30, top, 230, top + 6))
        image.paste((0, 0, 0), (top + 100, 90, top + 106, 166))
        scene = reopen_sketch(image.filter(ImageFilter.GaussianBlur(0.5)))
        assert sorted(scene.classes[item.label].name for item in scene.layers.list_instances()) == ["car", "dog", "dog"]


def test_photo_is_rejected(reopen_sketch):
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8))
    with pytest.raises(ScenewrightError, match="no class's colour"):
        reopen_sketch(noise.resize((256, 256)))


@pytest.mark.parametrize(("values", "dtype"), [((119, 187), "u1"), ((0, 1), "u1"), ((0, 255), "u1"), ((0, 300), "u2")])
def test_gray_id_map_error_asks_for_its_class_list(reopen_sketch, values, dtype):
    ids = np.array(values, dtype).repeat(32)[None].repeat(32, 0)
    with pytest.raises(ScenewrightError, match=rf"ids \({values[0]}, {values[1]}\).*class list"):
        reopen_sketch(Image.fromarray(ids))
