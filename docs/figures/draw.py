"""Run the examples, or those named, and write their figures beside this file."""

import io
import runpy
import sys
from pathlib import Path
from unittest import mock

import matplotlib
from PIL import Image

HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "examples"

matplotlib.use("agg")
for name in sys.argv[1:] or sorted(script.stem for script in EXAMPLES.glob("*.py")):
    with mock.patch("matplotlib.pyplot.show"):
        figure = runpy.run_path(str(EXAMPLES / f"{name}.py"))["figure"]
    full_colour = io.BytesIO()
    figure.savefig(full_colour, dpi=100)
    # A palette makes the file a third of the size.
    image = Image.open(full_colour).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    image.save(HERE / f"{name}.png", optimize=True)
