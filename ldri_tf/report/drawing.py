"""What all figures share."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_BESIDE_AXES: dict = {"loc": "upper left", "bbox_to_anchor": (1.02, 1.08), "frameon": False, "labelspacing": 0.35}


class Picture(Figure):
    """A figure that shows itself in a notebook without pyplot."""

    def _repr_html_(self) -> str:
        return f'<img src="{as_data_uri(self)}">'


def panels(columns: int = 1, height: float = 3.4) -> tuple[Picture, list[Axes]]:
    """Side-by-side axes, with room on the right for one legend. Fixed margins are much quicker than fitted ones."""
    width = 4.4 * columns + 2.2
    figure = Picture((width, height))
    margins = {"left": 0.8 / width, "right": 1 - 2 / width, "bottom": 0.55 / height, "top": 1 - 0.35 / height}
    axes = list(figure.subplots(1, columns, squeeze=False, gridspec_kw=margins | {"wspace": 0.25})[0])
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.set_prop_cycle(color=mpl.color_sequences["tab10"] + mpl.color_sequences["Dark2"])
        axis.locator_params(nbins=5)
    return figure, axes


def lines(axis: Axes, series: Mapping[str, tuple[Any, Any]], title: str, xlabel: str = "", **style: Any) -> None:
    for name, (x, y) in series.items():
        axis.plot(x, np.array(y, float), label=f" {name}", **style)
    label(axis, title, xlabel)


def label(axis: Axes, title: str, xlabel: str = "") -> None:
    axis.set_title(title, loc="left", fontsize=11, parse_math=False)
    axis.set_xlabel(xlabel, parse_math=False)


def age_axes(axes: Sequence[Axes], ages: Sequence[str], unit: str) -> None:
    """Mark x axes that count release intervals with the ages that those stand for."""
    for axis in axes:
        axis.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axis.xaxis.set_major_formatter(lambda x, _: ages[int(x)] if 0 <= x < len(ages) else "")
        axis.set_xlabel(f"age in {unit}s")


def legend(axis: Axes, title: str | None = None) -> None:
    """Users' values are shown as they are: never as mathematics, and a leading underscore hides nothing."""
    handles, names = axis.get_legend_handles_labels()
    shown = ["".join(c if c.isprintable() else " " for c in name.strip()[:22]) or "(empty)" for name in names]
    box = axis.legend(handles, [" "] * len(shown), title=title and title[:22], fontsize=9, **_BESIDE_AXES)
    box.get_title().set_parse_math(False)
    for text, name in zip(box.get_texts(), shown, strict=True):
        text.set(text=name, parse_math=False)


def as_svg(figure: Figure) -> bytes:
    """Text stays text, so the reader's fonts draw scripts that matplotlib's lack."""
    svg = io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings(action="ignore"):
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def as_data_uri(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(as_svg(figure)).decode()
