"""A script's report: a few figures, each saved as SVG."""

from contextlib import contextmanager

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure


@contextmanager
def figure(folder, name):
    drawing = FigureCanvasAgg(Figure(figsize=(4.4, 3.1), layout="tight")).figure
    yield drawing.add_subplot(title=name)
    drawing.savefig(folder / f"{name}.svg")
