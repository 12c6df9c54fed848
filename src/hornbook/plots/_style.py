"""What all figures share: colours, axes, and labels that stay text."""

from matplotlib.axes import Axes

from hornbook._text import printable, shortened

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c6d31", "#555555")
BLUE, ORANGE, GREEN = PALETTE[:3]
GREY = "#8a8f98"
INK = "#1f2328"


def colour(index: int) -> str:
    """Return the colour of a class or a cluster."""
    return PALETTE[index % len(PALETTE)]


def axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure, without the top and right frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(text: object, length: int = 28) -> str:
    """Return a user's text such that matplotlib reads no mathematics into it."""
    escaped = shortened(printable(str(text)), length).replace("$", r"\$")
    # A legend drops the labels that start with an underscore.
    return f" {escaped}" if escaped.startswith("_") else escaped
