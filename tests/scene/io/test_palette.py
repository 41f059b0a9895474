from PIL import Image
from PIL.GimpPaletteFile import GimpPaletteFile

from scenewright.scene.io.palette import save_palette


def test_legend_has_a_swatch_for_every_class(coco, tmp_path):
    save_palette(coco.entries, tmp_path / "a.png")
    areas = {color: count for count, color in Image.open(tmp_path / "a.png").getcolors(10**6)}
    assert all(areas[entry.rgb] > 1000 for entry in coco.entries)


def test_pillow_reads_the_gimp_palette(coco, tmp_path):
    save_palette(coco.entries, tmp_path / "a.gpl")
    with open(tmp_path / "a.gpl", "rb") as file:
        levels = GimpPaletteFile(file).getpalette()[0]
    assert {tuple(levels[start : start + 3]) for start in range(0, 399, 3)} == {entry.rgb for entry in coco.entries}


def test_ase_file_matches_the_expected_bytes(coco, tmp_path):
    save_palette([coco[coco.get_label("snow")]], tmp_path / "a.ase")
    header, name, color = "41534546 0001 0000 00000001", "0005 0073 006e 006f 0077 0000", "52474220" + "3f800000" * 3
    assert (tmp_path / "a.ase").read_bytes() == bytes.fromhex(f"{header} 0001 0000001e {name} {color} 0002")
