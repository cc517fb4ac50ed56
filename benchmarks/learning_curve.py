"""Plots a run's training returns: `learning_curve.py RUN OUT.svg [--mark RETURN]`."""

import argparse
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

WINDOW = 30


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("out")
    parser.add_argument("--mark", type=float, help="a return to draw a line at")
    args = parser.parse_args()
    config = tomllib.loads((args.run / "config.toml").read_text())
    steps, returns, _ = np.loadtxt(args.run / "episodes.csv", delimiter=",", skiprows=1).T
    means = np.convolve(returns, np.ones(WINDOW) / WINDOW, "valid")

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"}
    figure, axes = plt.subplots(figsize=(7, 3), layout="constrained")
    axes.plot(steps / 1e6, returns, color="#b8cfe8", linewidth=0.6, label="each game")
    axes.plot(steps[WINDOW - 1 :] / 1e6, means, color="#1f5fa8", label=f"mean of {WINDOW}")
    if args.mark is not None:
        axes.axhline(args.mark, color="grey", linestyle=":", linewidth=1)
    title = f"{config['env']}, seed {config['seed']}"
    axes.set(title=title, xlabel="million steps", ylabel="score while training")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(args.out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
