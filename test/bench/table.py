"""Markdown tables, in which every row ends with its longest turn and its verdict."""
import statistics

from systems import Result

TURN_MAX_US = 20_000
LARGEST_REQUEST_TURN_MAX_US = 100_000


def show(figure: str, value: float) -> str:
    """Any figure not named here is a time in microseconds."""
    if figure == "rate":
        return f"{round(value, -2):,.0f}/s"
    if figure == "bytes" and value < 1e6:
        return f"{value:,.0f} bytes"
    if figure == "bytes":
        return f"{value / 1e6:.1f} MB" if value < 1e8 else f"{value / 1e6:,.0f} MB"
    if figure in ("times", "logged writes"):
        return f"{value:.3g} {figure}"
    scale, unit = (1e6, "s") if value >= 999_500 else (1e3, "ms") if value >= 999.5 else (1, "µs")
    return f"{value / scale:.3g} {unit}"


def median(results: list[Result], figure: str = "figure") -> float:
    return statistics.median(result[figure] for result in results)


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def head(*columns: str) -> list[str]:
    return [line(*columns), "|---" + "|--:" * (len(columns) - 1) + "|"]


class Table:
    def __init__(self, *columns: str) -> None:
        self.head = head("Work", *columns, "Longest turn", "In CPU", "Election", "Met")
        self.rows: list[str] = []
        self.all_met = True

    def add(self, work: str, cells: list[str], results: list[Result], on_target: bool = True,
            turn_max_us: float = TURN_MAX_US, may_elect: bool = False) -> None:
        """A turn is judged by its processor time, since the members share the cores with their
        load and so are often kept waiting."""
        turn, turn_cpu, elected = (max(result[figure] for result in results)
                                   for figure in ("turn", "turn_cpu", "elected"))
        checks = {"target": on_target, "turn": turn_cpu <= turn_max_us,
                  "election": may_elect or not elected}
        missed = ", ".join(name for name, passed in checks.items() if not passed)
        self.all_met &= not missed
        self.rows.append(line(work, *cells, show("time", turn), show("time", turn_cpu),
                              "yes" if elected else "no", f"no: {missed}" if missed else "yes"))
        print(f"  {self.rows[-1]}", flush=True)

    def lines(self) -> list[str]:
        return [*self.head, *self.rows, ""] if self.rows else []


# What a part of the benchmark gives: its text, and whether every row met its targets.
Report = tuple[list[str], bool]


def report(*tables: Table) -> Report:
    return [text for table in tables for text in table.lines()], all(t.all_met for t in tables)
