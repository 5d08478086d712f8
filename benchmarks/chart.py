"""Draws docs/performance.png from the --json files of benchmarks.masks and benchmarks.generate."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

OURS, PEER = "#1a5fb4", "#9a9996"


def draw_masks(axes, pairs):
    ours, guidance = pairs[0]
    bars = [("gbnf, repeat pass", ours["repeat"], OURS), ("gbnf, first pass", ours["mean"], OURS)]
    bars += [("llguidance, repeat pass", guidance["repeat"], PEER)]
    bars += [(f"{peer['engine']}, first pass", peer["mean"], PEER) for _, peer in pairs]
    names, micros, colours = zip(*bars, strict=True)
    axes.bar_label(axes.barh(names, micros, color=colours), [f"{value:,.1f}" for value in micros], padding=3)
    axes.set(xscale="log", xlim=(1, max(micros) * 8), xlabel="mean µs a token (less is better)")
    axes.set_title("Mask and accept, 128k vocabulary", loc="left")


def draw_generation(axes, rows):
    bars = axes.barh([row["schema"] for row in rows], [row["x peer"] for row in rows], color=OURS)
    axes.bar_label(bars, fmt="%.2fx", padding=3)
    axes.axvline(1, color=PEER)
    axes.set(xlim=(0, 3), xlabel="speed, where llama-cpp-python is 1 (more is better)")
    axes.set_title("Extraction, end to end", loc="left")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("masks", type=Path)
    parser.add_argument("generate", type=Path)
    arguments = parser.parse_args()
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw_masks(left, json.loads(arguments.masks.read_text())["pairs"])
    draw_generation(right, json.loads(arguments.generate.read_text()))
    for axes in (left, right):
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "performance.png", dpi=100)


if __name__ == "__main__":
    main()
