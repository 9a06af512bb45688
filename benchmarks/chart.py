"""Draws the tile timings of a report: python benchmarks/chart.py REPORT.json CHART.svg."""

import json
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

COLOURS = {"lfrt": "#1565c0", "the floor": "#90caf9"}

timings = json.loads(Path(sys.argv[1]).read_text())["tile"]["tile"]
names = sorted(timings, key=timings.get, reverse=True)
speeds = [1 / timings[name] for name in names]

figure = Figure(figsize=(7.5, 0.3 * len(names) + 1.1), layout="constrained")
axes = figure.subplots()
bars = axes.barh(names, speeds, color=[COLOURS.get(name, "#9e9e9e") for name in names])
axes.bar_label(bars, [f"{timings[name] / timings['lfrt']:.1f}x" for name in names], padding=3)
axes.set(xlabel="Tiles per second. Labels are the time, as a multiple of lfrt's.", xlim=(0, 1.12 * max(speeds)))
axes.spines[["top", "right"]].set_visible(False)
figure.suptitle("Paper-size RASLF x4 on a CPU, in FP32")
with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lfrt"}):
    figure.savefig(sys.argv[2], metadata={"Date": None})
