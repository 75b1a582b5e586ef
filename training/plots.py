"""The pictures that a training run leaves. No pyplot, so no display and no global state."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from PIL import Image

from training.evaluation import RECALLS, Scores

MOST_CURVES = 10  # the colour cycle's length
MOST_BARS = 120
BARS_IN_COLUMN = 40
LONGEST_NAME = 24


def plot_history(history: Sequence[dict[str, float]], path: Path) -> None:
    """Loss and AP by step. A row has `step`, and either the losses or `ap` and `ap50`."""
    figure = Figure((11, 4), layout="constrained")
    losses, accuracy = figure.subplots(1, 2, sharex=True)
    panels = [
        (losses, "Training loss", {k: k for k in ("loss", "classification", "box", "centerness")}),
        (accuracy, "Validation", {"ap": "AP", "ap50": "AP50"}),
    ]
    for axes, title, names in panels:
        for key, name in names.items():
            if rows := [row for row in history if key in row]:
                steps, values = [row["step"] for row in rows], [row[key] for row in rows]
                axes.plot(steps, values, label=name, marker="o" if len(rows) < 30 else "", ms=4)
        axes.set(title=title, xlabel="step", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend()
    accuracy.set_ylim(0, 1)
    _save(figure, path)


def plot_classes(scores: Scores, path: Path) -> None:
    """Precision-recall curves, and each class's precision and recall at the best threshold."""
    ranked = sorted(scores.classes.values(), key=lambda row: -row.ap50)
    threshold = scores.best_threshold
    rates = scores.at(threshold).classes
    shown = sorted(ranked, key=lambda row: -row.boxes)[:MOST_BARS]
    shown.sort(key=lambda row: -row.ap50)
    columns = max(1, math.ceil(len(shown) / BARS_IN_COLUMN))
    depth = max(1, math.ceil(len(shown) / columns))
    figure = Figure((5.5 + 4.5 * columns, max(4.5, 1.2 + 0.22 * depth)), layout="constrained")
    curves, *bars = figure.subplots(1, 1 + columns, width_ratios=[1.5] + [1] * columns)

    few = len(ranked) <= MOST_CURVES
    lines = [
        curves.plot(RECALLS, row.curve, **({} if few else {"color": "0.8", "lw": 0.7}))[0]
        for row in ranked
    ]
    names = [f"{_name(row.label)} {row.ap50:.2f}" for row in ranked]
    if not few:
        lines = curves.plot(RECALLS, np.mean([row.curve for row in ranked], 0), lw=2.5)
        names = [f"mean of {len(ranked)} classes {scores.summary['ap50']:.2f}"]
    curves.legend(lines, names, title="AP50", loc="lower left")
    curves.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02), box_aspect=1)
    curves.grid(alpha=0.3)

    for column, axes in enumerate(bars):
        rows = shown[column * depth : (column + 1) * depth]
        at = np.arange(len(rows))
        pair = [
            axes.barh(at - 0.2, [rates[row.label].precision for row in rows], 0.4, color="0.25"),
            axes.barh(at + 0.2, [rates[row.label].recall for row in rows], 0.4, color="goldenrod"),
        ]
        axes.set_yticks(at, [f"{_name(row.label)} ({row.boxes})" for row in rows], fontsize=9)
        axes.set(xlim=(0, 1), ylim=(depth - 0.4, -0.6), axisbelow=True)
        axes.grid(axis="x", alpha=0.3)
    title = f"at threshold {threshold:.2f}, by class (boxes)"
    figure.legend(pair, ["precision", "recall"], title=title, loc="outside lower right", ncols=2)
    commonest = f": bars for the {len(shown)} commonest classes" if ranked[MOST_BARS:] else ""
    figure.suptitle(f"Precision and recall at IoU 0.5{commonest}")
    _save(figure, path)


def plot_samples(panels: Sequence[tuple[Image.Image, NDArray[Any]]], path: Path) -> None:
    """Each picture beside its centerness, a map from 0 to 1 that covers the same area."""
    across = min(len(panels), 2)
    down = math.ceil(len(panels) / across)
    shape = float(np.clip(np.mean([image.height / image.width for image, _ in panels]), 0.4, 1.4))
    figure = Figure((8 * across + 0.8, 4 * shape * down + 0.2), layout="constrained")
    grid = figure.subplots(down, 2 * across, squeeze=False)
    for axes in grid.flat:
        axes.set_axis_off()
    for (image, heat), (left, right) in zip(panels, grid.reshape(-1, 2), strict=False):
        area = (0, image.width, image.height, 0)
        left.imshow(image, extent=area)
        right.imshow(image.convert("L"), extent=area, cmap="gray", vmin=0, vmax=255)
        colours = right.imshow(heat, extent=area, cmap="inferno", vmin=0, vmax=1, alpha=0.75)
    figure.colorbar(colours, ax=grid, label="centerness", shrink=min(1, 1.5 / down), pad=0.01)
    _save(figure, path)


def _name(label: str) -> str:
    """Short, and plain: matplotlib reads what is between dollar signs as mathematics."""
    short = label if len(label) <= LONGEST_NAME else f"{label[: LONGEST_NAME - 1]}…"
    return "".join(c if c.isprintable() else "?" for c in short).replace("$", r"\$")


def _save(figure: Figure, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        figure.savefig(path, dpi=100)
