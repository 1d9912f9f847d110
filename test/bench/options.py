"""The command line, which says what to measure and how thoroughly."""
import argparse

_parser = argparse.ArgumentParser(description="docs/performance.md describes the benchmark.")
_parser.add_argument("parts", nargs="+", choices=["compare", "turns", "flat", "scale", "soak"])
_parser.add_argument("--rows", default="", help="only the rows whose names contain this text")
_parser.add_argument("--quick", action="store_true", help="small and short, to try the benchmark")
_parser.add_argument("--publish", action="store_true", help="write to docs/performance.md")
OPTIONS = _parser.parse_args()
if OPTIONS.publish and (OPTIONS.quick or OPTIONS.rows):
    _parser.error("only whole parts at full size are published")


def wanted(work: str) -> bool:
    return OPTIONS.rows.lower() in work.lower()


def sized(full: int) -> int:
    """A quick run has a hundredth of each large size."""
    return full // 100 if OPTIONS.quick and full >= 10_000 else full


def repeated(full: int) -> int:
    """A quick run has one of any number of seconds or runs."""
    return 1 if OPTIONS.quick else full
