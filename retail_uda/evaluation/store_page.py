"""One page for somebody with no test labels: what the model took the store's crops for, the doubts first."""

import base64
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import PurePath

from PIL import Image

from retail_uda.labelling.consensus import Witness
from retail_uda.labelling.groups import Group
from retail_uda.photos.reading import to_jpeg
from retail_uda.photos.training_data import TrainingData

_CROPS_SHOWN, _STRAYS_SHOWN, _PAIRS_SHOWN, _PRODUCTS_SHOWN = 8, 24, 20, 1000
_NO_ARTWORK, _FEWEST_CROPS = 0.1, 3
_RIVAL = 0.25
_STYLE = """
body { font-family: system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; color: #18181b }
h1 b { color: #166534 } h2 { margin-top: 2.5rem } h3 { margin: 1rem 0 .3rem; font-size: 1rem; overflow-wrap: anywhere }
h3 small { font-weight: 400; color: #52525b } .row { display: flex; flex-wrap: wrap; gap: .3rem }
img { width: 6rem; height: 6rem; object-fit: contain; border: 3px solid #d4d4d8; border-radius: .4rem }
img.catalogue { border-color: #18181b; margin-right: .6rem } img.rung { border-color: #16a34a }
img.asked { border: 3px dashed #d97706 } li { line-height: 1.7 } code { white-space: nowrap }
figure { display: inline-block; vertical-align: top; width: 10rem; margin: 0 .8rem 1rem 0; overflow-wrap: anywhere }
"""
_INTRODUCTION = """
<p>The share is estimated from the crops that were trained on, so expect less of another day or camera. To raise it,
answer the questions in the Review tab of <code>retail-uda app</code>, or those of <code>retail-uda review</code>.</p>
<p>Each row begins with the catalogue photo. Crops like those in a solid green frame are rung up, and the till asks
about those in a dashed orange one. Point at a crop to see its file's name and its group.</p>
"""


@dataclass(frozen=True)
class Findings:
    by_product: dict[int, list[Group]]
    twins: list[list[int]]
    rivals: list[list[int]]
    """Pairs between which many crops are only guessed."""
    changed: list[int]
    """Products whose crops lack the catalogue's artwork, in a store where most show theirs."""
    strays: list[Group]
    """Groups that match nothing well."""
    unseen: list[int]


def find(groups: list[Group], twins: list[list[int]], products: int) -> Findings:
    by_product: dict[int, list[Group]] = defaultdict(list)
    torn: Counter[tuple[int, ...]] = Counter()
    strays = []
    for group in sorted(groups, key=lambda group: -len(group.crops)):
        best, second, *_ = group.candidates.values()
        if group.product < 0 or (not group.witness and (group.doubted or best < _RIVAL)):
            strays.append(group)
            continue
        by_product[group.product].append(group)
        if not group.witness and second >= _RIVAL:
            torn[tuple(sorted([*group.candidates][:2]))] += len(group.crops)
    bare = [product for product, own in by_product.items() if max(group.artwork for group in own) < _NO_ARTWORK]
    many = [product for product in bare if sum(len(group.crops) for group in by_product[product]) >= _FEWEST_CROPS]
    rivals = [list(pair) for pair, crops in torn.most_common() if crops >= _FEWEST_CROPS and list(pair) not in twins]
    changed = sorted(many) if 2 * len(bare) < len(by_product) else []
    unseen = [product for product in range(products) if product not in by_product]
    return Findings(dict(by_product), twins, rivals, changed, strays, unseen)


def store_page(findings: Findings, rung_up: float | None, data: TrainingData, names: list[str]) -> str:
    twins = {product for pair in findings.twins for product in pair}

    def named(product: int) -> str:
        number = data.products[product]
        return escape(names[product]) + f" <small>{escape(number)}</small>" * (number != names[product])

    def pictures(product: int, groups: list[Group]) -> str:
        """The catalogue photo, and then the typical crop of each group first."""
        shown = sorted((rank, at) for at, group in enumerate(groups) for rank in range(len(group.crops)))
        images = [_image(data.product_picture(product), "catalogue", "The catalogue photo")]
        for rank, at in shown[:_CROPS_SHOWN]:
            crop, kind = groups[at].crops[rank], "rung" if _rung_up(groups[at], twins) else "asked"
            title = f"{PurePath(data.crop_path(crop)).name}, of the group {data.crop_digest(groups[at].crops[0])}"
            images.append(_image(data.crop_picture(crop), kind, title))
        return f'<div class="row">{"".join(images)}</div>'

    def row(product: int) -> str:
        own = findings.by_product.get(product, [])
        said = Counter(_WHO[group.witness] for group in own for _ in group.crops)
        counts = ", ".join(f"{count} {who}" for who, count in said.most_common()) or "no crops"
        return f"<h3>{named(product)} <small>({counts})</small></h3>{pictures(product, own)}"

    def pair(products: list[int]) -> str:
        return "".join(map(row, products)) + "<hr>"

    def stray(group: Group) -> str:
        nearest = next(iter(group.candidates))
        return f"<h3><small>Most like</small> {named(nearest)}</h3>{pictures(nearest, [group])}"

    def most_crops_first(product: int) -> int:
        return -sum(len(group.crops) for group in findings.by_product[product])

    headline = "There were no store crops, so the share that will be rung up is not known"
    if rung_up is not None:
        headline = f"About <b>{rung_up:.0%}</b> of crops like your store's will be rung up without asking"
    sections = [
        _section("Pairs that cannot be told apart", "The till always asks about these.", findings.twins, pair),
        _section(
            "Pairs to ask about",
            "Many crops could be either of these. Answering the questions of Review settles them.",
            findings.rivals,
            pair,
            _PAIRS_SHOWN,
        ),
        _section(
            "Packaging that may have changed",
            "The catalogue photo's artwork shows in none of these crops. If they show the product, enrol the new pack.",
            sorted(findings.changed, key=most_crops_first),
            row,
        ),
        _section(
            "Groups that match nothing well",
            "These may be products that the catalogue lacks, or unusual views. The largest come first.",
            findings.strays,
            stray,
            _STRAYS_SHOWN,
        ),
        _section(
            "Products with crops",
            "Look for crops of something else, above all in a green frame.",
            sorted(findings.by_product, key=names.__getitem__),
            row,
        ),
        _section(
            "Products without crops",
            "No crop was taken for these, so the till knows them from the catalogue alone.",
            sorted(findings.unseen, key=names.__getitem__),
            lambda product: f"<figure>{pictures(product, [])}<figcaption>{named(product)}</figcaption></figure>",
        ),
    ]
    contents, bodies = ("".join(parts) for parts in zip(*sections, strict=True))
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>Your store's model</title><style>{_STYLE}</style><h1>{headline}</h1>"
        f"{_INTRODUCTION * (rung_up is not None)}<ul>{contents}</ul>{bodies}</html>"
    )


_WHO = {
    Witness.STAFF: "labelled by staff or scans",
    Witness.ARTWORK: "confirmed by the artwork",
    Witness.TEACHER: "confirmed by the teacher",
    Witness.GUESS: "guessed",
}


def _rung_up(group: Group, twins: set[int]) -> bool:
    return bool(group.witness) and group.product >= 0 and group.product not in twins


def _section[T](
    title: str, advice: str, entries: Sequence[T], draw: Callable[[T], str], most: int = _PRODUCTS_SHOWN
) -> tuple[str, str]:
    """Its line in the list of contents, and itself. An empty one has only the line."""
    if not entries:
        return f"<li>{title}: none</li>", ""
    anchor = title.lower().replace(" ", "-")
    more = f" These are the first {most:,} of {len(entries):,}." * (len(entries) > most)
    body = f'<h2 id="{anchor}">{title}</h2><p>{advice}{more}</p>{"".join(map(draw, entries[:most]))}'
    return f'<li><a href="#{anchor}">{title}</a>: {len(entries):,}</li>', body


def _image(picture: Image.Image, kind: str, title: str) -> str:
    jpeg = base64.b64encode(to_jpeg(picture, longest=112, quality=70)).decode()
    return f'<img class="{kind}" title="{escape(title)}" loading="lazy" src="data:image/jpeg;base64,{jpeg}">'
