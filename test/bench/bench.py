"""Runs the parts of the benchmark that the command line names (options.py).

It prints Markdown tables, and leaves them and the chart in the build folder. It exits with 1 if a
target is missed, unless the run was a quick one, whose figures mean nothing.
"""
import math
import re
import resource
import sys
import time

import compare
import flat
import scale
import turns
from options import OPTIONS
from systems import BUILD, ROOT
from table import Report

LEFT, DECADE, ROW, TOP = 230, 150, 26, 36
PAGE = ROOT / "docs/performance.md"


def chart(bars: list[compare.Bar]) -> str:
    """One bar for each ratio, on a logarithmic scale, with a tick at its target."""
    def x(times: float) -> float:
        return LEFT + DECADE * math.log10(max(times, 1))

    bottom = TOP + ROW * len(bars)
    parts = ['<rect width="100%" height="100%" fill="white"/>',
             f'<text x="{LEFT}" y="20">Times better than the peer; a tick marks the target</text>']
    for times in (1, 10, 100, 1000):
        parts += [f'<path d="M{x(times):.0f} {TOP}V{bottom}" stroke="#ccc"/>',
                  f'<text x="{x(times):.0f}" y="{bottom + 16}" text-anchor="middle">{times}</text>']
    for n, (work, times, target) in enumerate(bars):
        y = TOP + ROW * n
        colour = "#3572b0" if times >= target else "#d9822b"
        parts += [f'<text x="{LEFT - 8}" y="{y + 17}" text-anchor="end">{work}</text>',
                  f'<rect x="{LEFT}" y="{y + 5}" width="{x(times) - LEFT:.0f}" height="16" '
                  f'fill="{colour}"/>',
                  f'<text x="{x(max(times, target)) + 6:.0f}" y="{y + 17}">{times:.1f}</text>']
        if target:
            parts.append(f'<path d="M{x(target):.0f} {y + 2}v22" stroke="black" stroke-width="2"/>')
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{bottom + 26}" '
                      'font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])


def compare_and_draw() -> Report:
    report, bars = compare.run()
    (BUILD / "performance.svg").write_text(chart(bars))
    if OPTIONS.publish:
        PAGE.with_suffix(".svg").write_text(chart(bars))
    return report


def publish(part: str, text: str) -> None:
    """Replaces what stands between the part's markers."""
    between = f"(?s)(?<=<!-- bench {part} -->\n).*?(?=<!-- end -->)"
    page, count = re.subn(between, lambda _: f"\n{text}\n", PAGE.read_text())
    if count != 1:
        sys.exit(f"{PAGE} needs one pair of markers for {part}")
    PAGE.write_text(page)


PARTS = {"compare": compare_and_draw, "turns": turns.run, "flat": flat.run, "scale": scale.run,
         "soak": scale.soak}


def main() -> int:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    verdicts = []
    for part in OPTIONS.parts:
        print(f"{part}:", flush=True)
        start = time.monotonic()
        lines, all_met = PARTS[part]()
        if not lines:
            continue
        verdicts.append(all_met)
        text = "\n".join(lines)
        (BUILD / f"bench-{part}.md").write_text(text)
        if OPTIONS.publish:
            publish(part, text)
        print(f"\n{text}\n{part} took {time.monotonic() - start:.0f} s\n", flush=True)
    if not verdicts:
        sys.exit(f"no row's name contains {OPTIONS.rows!r}")
    return 0 if all(verdicts) or OPTIONS.quick else 1


if __name__ == "__main__":
    sys.exit(main())
