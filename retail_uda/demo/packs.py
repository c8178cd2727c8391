"""Drawn packs. They come in families that share a design, and differ as flavours do: in one colour and one word."""

import colorsys
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

FAMILY_SIZE = 4
_GOODS = ("Juice", "Tea", "Yoghurt", "Biscuits", "Soda", "Muesli", "Jam", "Sweets", "Sorbet", "Syrup", "Wafers")
_FLAVOURS = {
    "Cherry": 0.98,
    "Orange": 0.07,
    "Lemon": 0.15,
    "Apple": 0.27,
    "Mint": 0.44,
    "Berry": 0.62,
    "Plum": 0.78,
}
_HEIGHT = 300
Colour = tuple[int, ...]


@dataclass(frozen=True)
class Pack:
    name: str
    face: Image.Image


def draw_pack(number: int, seed: int = 0) -> Pack:
    """Pack `number` of an endless range."""
    family, member = divmod(number, FAMILY_SIZE)
    rng = np.random.default_rng([seed, family])
    brand = "".join(
        f"{rng.choice(list('bdfklmnprstvz'))}{rng.choice(list('aeiou'))}" for _ in range(rng.integers(2, 4))
    )
    goods, flavour = _GOODS[family % len(_GOODS)], str(rng.permutation(list(_FLAVOURS))[member])
    width, hue, light = int(rng.integers(170, 250)), rng.random(), rng.random() < 0.5
    paper, ink = (_colour(hue, 0.25, 0.9), _colour(hue, 0.8, 0.35))[:: 1 if light else -1]
    fruit = _colour(_FLAVOURS[flavour], 0.85, 0.9)
    face = Image.new("RGB", (width, _HEIGHT), paper)
    draw = ImageDraw.Draw(face)
    for _ in range(rng.integers(3, 9)):
        place = (*(rng.random(2) * face.size).tolist(), float(rng.uniform(12, 70)))
        shade = _colour(
            hue + rng.normal(0, 0.12), rng.uniform(0.2, 0.7), rng.uniform(0.6, 0.9) if light else rng.uniform(0.2, 0.55)
        )
        draw.regular_polygon(place, int(rng.choice([3, 4, 5, 30])), float(rng.uniform(0, 90)), shade)
    brand_at, emblem_at, band_at = ((45, 145, 245), (250, 145, 45), (45, 215, 115))[rng.integers(3)]
    _write(draw, brand.upper(), width / 2, brand_at, min(46, 1.25 * width / len(brand)), ink)
    corners = int(rng.choice([3, 5, 6, 30]))
    for shift in rng.uniform(-0.25, 0.25, rng.integers(1, 4)):
        draw.regular_polygon(
            (width * (0.5 + shift), emblem_at + 60 * shift, 40), corners, fill=fruit, outline=ink, width=3
        )
    draw.rounded_rectangle((8, band_at - 32, width - 8, band_at + 32), float(rng.uniform(0, 30)), fruit)
    _write(draw, flavour, width / 2, band_at - 10, 32, (25, 25, 25))
    _write(draw, goods, width / 2, band_at + 18, 20, (25, 25, 25))
    draw.rectangle((0, 0, width - 1, _HEIGHT - 1), outline=_colour(hue, 0.5, 0.45), width=3)
    return Pack(f"{brand.capitalize()} {flavour} {goods}", face)


def _colour(hue: float, saturation: float, value: float) -> Colour:
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue % 1, saturation, value))


def _write(draw: ImageDraw.ImageDraw, text: str, x: float, y: float, size: float, colour: Colour) -> None:
    draw.text((x, y), text, colour, ImageFont.load_default(size), "mm", stroke_width=size / 40)
