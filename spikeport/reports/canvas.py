"""Empty figures, made without pyplot so that the user's own back end is left alone."""

import io
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"


def render(figure: "Figure", kind: str) -> bytes:
    from matplotlib import rc_context

    buffer = io.BytesIO()
    with rc_context({"pdf.fonttype": 42}):  # publishers refuse the default, Type 3
        figure.savefig(buffer, format=kind, dpi=130)
    return buffer.getvalue()


def render_both(figure: "Figure") -> tuple[bytes, bytes]:
    """As PNG and as PDF. Laying a figure out takes as long as drawing it, so that is done once."""
    png = render(figure, "png")
    figure.set_layout_engine(None)
    return png, render(figure, "pdf")


def new_figure(
    height: float, columns: int = 1, layout: Any = "constrained", **options: Any
) -> "tuple[Figure, Any]":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, height), layout=layout)
    figure._repr_png_ = lambda: render(figure, "png")  # type: ignore[attr-defined]
    axes = figure.subplots(ncols=columns, **options)
    for panel in np.ravel(axes):
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes
