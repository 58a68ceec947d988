"""Where the demos put their pictures."""

from pathlib import Path

OUT = Path("out")


def save(ax, path):
    from matplotlib import pyplot

    path.parent.mkdir(parents=True, exist_ok=True)
    ax.figure.savefig(path, dpi=130)
    pyplot.close(ax.figure)
    print("Wrote", path)
