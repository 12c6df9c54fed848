"""Self-contained HTML pages: templates that escape everything, and figures held inline."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import jinja2
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hornbook._text import counted, listed

_FIGURE_STYLE: Any = {
    "font.size": 9.5,
    "legend.frameon": False,
    # The browser sets the text, so that every script has a font.
    "svg.fonttype": "none",
    "svg.hashsalt": "hornbook",
}


def figure_uri(draw: Callable[[Axes], object], width: float = 4.4, height: float = 3.1) -> str:
    """Return what `draw` puts on new axes as an image's address. Sizes are in inches."""
    buffer = io.BytesIO()
    with matplotlib.style.context(["default", _FIGURE_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def render(template: str, **context: Any) -> str:
    """Fill in a template from the templates folder."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hornbook.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "listed": listed}
    return environment.get_template(template).render(context)
