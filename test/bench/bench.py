"""Runs the parts named on the command line: compare, scale, soak.

It prints Markdown tables, and leaves them and the chart in the build folder. It exits with 1 if a
target is missed.
"""
import math
import resource
import sys

import compare
import scale
from systems import BUILD

LEFT, DECADE, ROW, TOP = 230, 150, 26, 36


def chart(ours: compare.Runs, peers: compare.Runs) -> str:
    """One bar for each ratio, on a logarithmic scale, with a tick at its target."""
    def x(times: float) -> float:
        return LEFT + DECADE * math.log10(max(times, 1))

    bottom = TOP + ROW * len(compare.ROWS)
    parts = ['<rect width="100%" height="100%" fill="white"/>',
             f'<text x="{LEFT}" y="20">Times better than the peer; a tick marks the target</text>']
    for times in (1, 10, 100, 1000):
        parts += [f'<path d="M{x(times):.0f} {TOP}V{bottom}" stroke="#ccc"/>',
                  f'<text x="{x(times):.0f}" y="{bottom + 16}" text-anchor="middle">{times}</text>']
    for n, row in enumerate(compare.ROWS):
        times, y = compare.ratio(row, ours, peers), TOP + ROW * n
        colour = "#3572b0" if times >= row.target else "#d9822b"
        parts += [f'<text x="{LEFT - 8}" y="{y + 17}" text-anchor="end">{row.work}</text>',
                  f'<rect x="{LEFT}" y="{y + 5}" width="{x(times) - LEFT:.0f}" height="16" '
                  f'fill="{colour}"/>',
                  f'<path d="M{x(row.target):.0f} {y + 2}v22" stroke="black" stroke-width="2"/>',
                  f'<text x="{x(max(times, row.target)) + 6:.0f}" y="{y + 17}">{times:.1f}</text>']
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{bottom + 26}" '
                      'font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])


def main(parts: list[str]) -> int:
    if not parts or set(parts) - {"compare", "scale", "soak"}:
        sys.exit(__doc__)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    met = True
    for part in parts:
        print(f"{part}:", flush=True)
        if part == "compare":
            peers, ours = compare.measure("ZooKeeper"), compare.measure("zabd")
            met = compare.all_met(ours, peers)
            (BUILD / "performance.svg").write_text(chart(ours, peers))
            lines = compare.tables(ours, peers)
        else:
            lines = scale.scale() if part == "scale" else scale.soak()
        (BUILD / f"bench-{part}.md").write_text("\n".join([*lines, ""]))
        print("", *lines, "", sep="\n", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
