"""Self-contained HTML pages: templates that escape everything, and figures held inline."""

import base64
import io
import os
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from hornbook._text import counted, listed
from hornbook.tables.writing import whole_file

_FIGURE_STYLE: Any = {
    "font.size": 9.5,
    "legend.frameon": False,
    # The browser sets the text, so that every script has a font.
    "svg.fonttype": "none",
    "svg.hashsalt": "hornbook",
}


class Picture(NamedTuple):
    """A figure, ready for a page."""

    uri: str
    caption: str
    wide: bool = False


def figure_uri(draw: Callable[[Axes], object], width: float = 4.4, height: float = 3.1) -> str:
    """Return what `draw` puts on new axes as an image's address. Sizes are in inches."""
    buffer = io.BytesIO()
    with matplotlib.style.context(["default", _FIGURE_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        layout = ConstrainedLayoutEngine()
        figure = FigureCanvasSVG(Figure((width, height), dpi=72, layout=layout)).figure
        draw(figure.add_subplot())
        # Left to lay the figure out, savefig would draw it twice.
        layout.execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def picture(draw: Callable[..., object], caption: str, wide_height: float = 0.0) -> Picture:
    """Draw with ``draw(ax=ax)``: half the page wide or, if given a height, the whole page."""
    size = (8.4, wide_height) if wide_height else ()
    return Picture(figure_uri(lambda ax: draw(ax=ax), *size), caption, bool(wide_height))


def write_page(path: str | os.PathLike[str], force: bool, template: str, **context: Any) -> None:
    """Fill in a template from the templates folder, and write it whole or not at all."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hornbook.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "listed": listed}
    with whole_file(path, force=force) as file:
        file.write(environment.get_template(template).render(context).encode(errors="replace"))
