"""What distinguishes the kinds of upright figure: hair, clothes, hats and fur."""

from typing import NamedTuple

Color = tuple[int, int, int]


class Accessory(NamedTuple):
    """A primitive of `FigureCanvas`, in a fixed `color` or else in that of the clothes."""

    shape: str
    points: list[float]
    color: Color | None = None
    part: str = "hat"
    width: float = 0


class Costume(NamedTuple):
    """An animal has `fur`. Its tail is drawn behind the body, with this thickness."""

    hairstyle: str = "short"
    hair: str = "brown"
    has_dress: bool = False
    accessories: tuple[Accessory, ...] = ()
    head_scale: float = 1
    limbs: Color | None = None  # sleeves and trousers
    fur: Color | None = None
    tail: float = 0


GOLD, WHITE, BLACK, STEEL, RED = (252, 200, 40), (250, 250, 255), (46, 42, 56), (170, 178, 196), (228, 58, 66)
STRAW, NAVY = (236, 196, 110), (40, 56, 120)
CROWN = Accessory("polygon", [35, 8, 33, -9, 42, -1, 50, -12, 58, -1, 67, -9, 65, 8], GOLD)
TIARA = Accessory("polygon", [40, 5, 39, -5, 45, -1, 50, -8, 55, -1, 61, -5, 60, 5], GOLD)
POINTED_HAT = (Accessory("polygon", [34, 9, 56, -22, 66, 9]), Accessory("limb", [24, 10, 76, 10], width=5))
BELT = Accessory("limb", [39, 66, 61, 66], BLACK, "upper clothes", 5)
BEARD = Accessory("polygon", [34, 29, 42, 38, 54, 38, 64, 29, 60, 46, 49, 57, 38, 46], WHITE, "hair")
GLASSES = tuple(Accessory("ring", [x - 6, 18, x + 6, 30], BLACK, "sunglasses", 1.3) for x in (41, 55))
CAP = (Accessory("frown", [30, -5, 70, 27]), Accessory("limb", [24, 11, 70, 11], width=4))
BADGE = Accessory("ellipse", [45, -1, 54, 8], GOLD)
NIGHTCAP = Accessory("polygon", [31, 12, 44, -8, 62, -12, 76, 2, 64, -1, 69, 12])

COSTUMES = {
    "boy": Costume(),
    "man": Costume(),
    "girl": Costume(has_dress=True),
    "woman": Costume(has_dress=True),
    "grandma": Costume(
        "bun", "grey", True, (*GLASSES, Accessory("polygon", [42, 60, 58, 60, 62, 79, 38, 79], WHITE, "dress"))
    ),
    "grandpa": Costume("short", "grey", False, (*GLASSES, Accessory("limb", [41, 31, 55, 31], WHITE, "hair", 3))),
    "baby": Costume(
        "",
        "blond",
        False,
        (Accessory("limb", [48, 7, 52, 2], GOLD, "hair", 3), Accessory("smile", [37, 56, 63, 80], WHITE, "pants")),
        1.45,
    ),
    "king": Costume("beard", "brown", False, (CROWN, Accessory("limb", [37, 47, 50, 51, 63, 47], WHITE, "scarf", 6))),
    "queen": Costume("long", "black", True, (CROWN, Accessory("limb", [33, 79, 67, 79], GOLD, "dress", 4))),
    "prince": Costume("short", "blond", False, (TIARA, Accessory("limb", [40, 46, 60, 68], GOLD, "scarf", 4))),
    "princess": Costume(
        "long", "blond", True, (TIARA, Accessory("polygon", [38, 62, 62, 62, 74, 84, 26, 84], None, "dress"))
    ),
    "knight": Costume(
        "",
        "brown",
        False,
        (
            Accessory("limb", [50, -3, 60, -9, 68, -3], width=7),
            Accessory("frown", [30, -3, 70, 35], STEEL),
            Accessory("limb", [66, 14, 65, 34], STEEL, width=8),
            BELT,
        ),
        limbs=STEEL,
    ),
    "wizard": Costume("long", "grey", True, (BEARD, *POINTED_HAT, Accessory("ellipse", [49, -5, 57, 3], GOLD))),
    "witch": Costume(
        "long", "ginger", True, (*POINTED_HAT, Accessory("limb", [39, 4, 62, 4], (150, 84, 208), width=4))
    ),
    "pirate": Costume(
        "beard",
        "black",
        False,
        (
            Accessory("polygon", [22, 13, 38, -7, 62, -7, 78, 13], BLACK),
            Accessory("ellipse", [45, -2, 55, 8], WHITE),
            Accessory("ellipse", [51, 20, 60, 28], BLACK, "sunglasses"),
            BELT,
        ),
    ),
    "farmer": Costume(
        "short",
        "brown",
        False,
        (
            Accessory("frown", [34, -6, 66, 24], STRAW),
            Accessory("limb", [22, 10, 78, 10], STRAW, width=5),
            Accessory("rectangle", [43, 52, 57, 72], (58, 66, 104), "jumpsuit"),
        ),
    ),
    "chef": Costume(
        "short",
        "black",
        False,
        (
            Accessory("rectangle", [36, -4, 64, 10], WHITE),
            Accessory("limb", [38, -8, 50, -11, 62, -8], WHITE, width=16),
            Accessory("polygon", [42, 43, 58, 43, 50, 53], RED, "scarf"),
        ),
    ),
    "doctor": Costume(
        "bun",
        "black",
        False,
        (
            Accessory("limb", [50, 51, 50, 65], RED, "upper clothes", 4),
            Accessory("limb", [43, 58, 57, 58], RED, "upper clothes", 4),
        ),
    ),
    "teacher": Costume("long", "brown", True, GLASSES),
    "firefighter": Costume(
        "short", "black", False, (*(part._replace(color=RED) for part in CAP), BADGE, BELT._replace(color=STEEL))
    ),
    "police officer": Costume("short", "brown", False, (*(part._replace(color=NAVY) for part in CAP), BADGE, BELT)),
    "astronaut": Costume(
        "short",
        "brown",
        False,
        (
            Accessory("ring", [25, -4, 75, 46], WHITE, width=7),
            Accessory("rectangle", [44, 53, 56, 62], (56, 116, 232), "upper clothes"),
        ),
        limbs=WHITE,
    ),
    "clown": Costume(
        "curly",
        "ginger",
        False,
        (
            Accessory("ellipse", [44, 24, 52, 32], RED),
            Accessory("polygon", [38, 42, 62, 52, 62, 42, 38, 52], (56, 116, 232), "scarf"),
        ),
    ),
    "elf": Costume("short", "ginger", False, (NIGHTCAP, Accessory("ellipse", [72, -1, 80, 7], GOLD), BELT), 1.15),
    "santa": Costume(
        "short",
        "grey",
        False,
        (
            BEARD,
            NIGHTCAP,
            Accessory("limb", [33, 11, 67, 11], WHITE, width=6),
            Accessory("ellipse", [71, -2, 81, 8], WHITE),
            BELT,
        ),
        limbs=RED,
    ),
    "fox": Costume(fur=(244, 130, 50), tail=14),
    "wolf": Costume(fur=(150, 148, 160), tail=12),
    "bear": Costume(fur=(150, 100, 84)),
    "polar bear": Costume(fur=(240, 238, 246)),
    "panda": Costume(fur=(76, 56, 110)),
    "koala": Costume(fur=(160, 156, 166)),
    "raccoon": Costume(fur=(140, 134, 146), tail=11),
    "hamster": Costume(fur=(246, 176, 120)),
    "frog": Costume(fur=(70, 200, 140)),
    "piglet": Costume(fur=(252, 150, 170), tail=3),
    "robot": Costume(fur=(206, 196, 220)),
    "alien": Costume(fur=(110, 214, 110)),
    "monster": Costume(fur=(190, 30, 70), tail=6),
}
