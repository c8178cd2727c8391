"""Drawing. Each function takes plain numbers and returns a figure."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

_COLOURS = {"source": "#2563eb", "target": "#ea580c", "negative views": "#737373"}


def feature_map(features: dict[str, np.ndarray]) -> Figure:
    everything = np.concatenate(list(features.values()))
    places = TSNE(perplexity=min(30, len(everything) // 3), metric="cosine", random_state=0).fit_transform(everything)
    figure = Figure((7, 7), layout="constrained")
    axes, ends = figure.subplots(), np.cumsum([len(own) for own in features.values()])
    for name, own in zip(features, np.split(places, ends[:-1]), strict=True):
        axes.scatter(own[:, 0], own[:, 1], s=14, alpha=0.65, color=_COLOURS[name], label=name, linewidths=0)
    axes.set(title="Features (t-SNE)", xticks=[], yticks=[])
    axes.legend()
    return figure


def attention_sheet(photos: np.ndarray, grids: np.ndarray) -> Figure:
    figure = Figure((1.8 * len(photos), 4), layout="constrained")
    figure.suptitle("Where the encoder looks: brighter parts count more")
    for (above, below), photo, grid in zip(
        figure.subplots(2, len(photos), squeeze=False).T, photos, grids, strict=True
    ):
        for axes in (above, below):
            axes.imshow(photo, extent=(0, 1, 0, 1))
            axes.axis("off")
        # A ViT parks much of its attention on a few patches, which would leave the rest dark.
        below.imshow(
            grid, "inferno", alpha=0.65, extent=(0, 1, 0, 1), interpolation="bicubic", vmax=np.quantile(grid, 0.97)
        )
    return figure


def robustness_bars(clean: float, accuracies: dict[str, dict[float, float]]) -> Figure:
    figure = Figure((8, 4), layout="constrained")
    axes, strengths = figure.subplots(), list(next(iter(accuracies.values())))
    width = 0.8 / len(strengths)
    for number, strength in enumerate(strengths):
        places = np.arange(len(accuracies)) + (number + 0.5) * width - 0.4
        axes.bar(places, [100 * own[strength] for own in accuracies.values()], width, label=f"strength {strength}")
    axes.axhline(100 * clean, color="black", linestyle="--", label="unperturbed")
    axes.set_xticks(range(len(accuracies)), list(accuracies))
    axes.set(title="Accuracy under perturbation", ylabel="accuracy (%)")
    figure.legend(loc="outside right upper")
    return figure


def training_curves(entries: list[dict[str, Any]]) -> Figure:
    panels: dict[str, dict[str, list[tuple[int, float]]]] = {"loss": {}, "test": {}, "diversity": {}, "ramp": {}}
    for entry in entries:
        figures = entry | {f"test/{name}": value for name, value in entry.get("test", {}).items() if "accuracy" in name}
        for name, value in figures.items():
            panel, _, curve = name.partition("/")
            if panel in panels and not isinstance(value, dict):
                panels[panel].setdefault(curve or panel, []).append((entry["step"], value))
    panels = {title: curves for title, curves in panels.items() if curves or title == "loss"}
    restores = sorted({entry["last_restore"] for entry in entries if entry.get("restores")})
    figure = Figure((8, 2.6 * len(panels)), layout="constrained")
    for [axes], (title, curves) in zip(
        figure.subplots(len(panels), sharex=True, squeeze=False), panels.items(), strict=True
    ):
        for name, points in curves.items():
            axes.plot(*zip(*points, strict=True), marker=".", label=name.replace("_", " "))
        for step in restores:
            axes.axvline(step, color="red", linestyle=":", label="restore" if step == restores[0] else None)
        axes.set(ylabel=title)
        if curves:
            axes.legend(fontsize="small")
    figure.supxlabel("step")
    return figure
