"""The chart of one run: a row for each kind of work, and a dot for each of its sizes."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def draw(results: list[dict[str, Any]], title: str, rivals: str, path: Path) -> None:
    kinds = defaultdict(list)
    for result in results:
        words = [word for word in result["name"].split() if not word[0].isdigit() or "-" in word]
        kind = " ".join(words[:2]) if result["group"] == "small arrays" else words[0]
        row = f"{'arithmetic' if kind == 'a' else kind} ({result['group']})"
        kinds[result["group"] if result["group"].startswith("np ") else row].append(result["ratio"])
    figure = Figure(figsize=(8, 1.5 + 0.3 * len(kinds)), layout="constrained")
    axes = figure.subplots()
    for row, ratios in enumerate(kinds.values()):
        axes.plot(ratios, [row] * len(ratios), "o", color="tab:blue", alpha=0.55)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(kinds)), list(kinds))
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    axes.set_xlabel(f"times faster than {rivals}", wrap=True)
    figure.suptitle(title, fontsize="medium")
    figure.savefig(path, dpi=120)
