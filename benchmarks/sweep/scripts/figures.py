"""A script's report: a few figures, each saved as SVG."""

from contextlib import contextmanager

from matplotlib.figure import Figure


@contextmanager
def figure(folder, name):
    drawing = Figure(figsize=(4.4, 3.1), layout="tight")
    yield drawing.add_subplot(title=name)
    drawing.savefig(folder / f"{name}.svg")
