"""Run benchmark cases, check that the frameworks agree, and print Markdown tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.cases import BenchmarkCase
from benchmarks.interleaving import Outcomes, Runner
from benchmarks.measure import Result, find_mismatch

EAGER_KINDS = "eager", "scalar_transformer", "import"  # these have no compilation to report


class Comparison(NamedTuple):
    """The valid results of one case, and a message for each failure or mismatch."""

    case: BenchmarkCase
    results: dict[str, Result]
    errors: list[str]

    @property
    def fastest_peer(self) -> str | None:
        peers = [name for name in self.results if name != self.case.subject]
        return min(peers, key=lambda name: self.results[name].time, default=None)

    @property
    def speedup(self) -> float | None:
        if self.fastest_peer is None or self.case.subject not in self.results:
            return None
        return self.results[self.fastest_peer].time / self.results[self.case.subject].time

    def format_cells(self) -> list[str]:
        """Return the cells for the subject's time, the fastest peer's, and the speedup."""
        subject, peer = self.results.get(self.case.subject), self.fastest_peer
        return [
            format_timing(subject) if subject else "fails" if self.errors else "",
            f"{format_timing(self.results[peer])}, {peer}" if peer else "",
            f"{self.speedup:.2f}×" if self.speedup else "",
        ]


def compare_outcomes(case: BenchmarkCase, outcomes: Outcomes) -> Comparison:
    """Check each result against the first. If any differs, the comparison has no results."""
    results = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Result)}
    failures = [
        f"{case.name}: {name} failed: {outcome!r:.300}"
        for name, outcome in outcomes.items()
        if name not in results
    ]
    mismatches, names, dtype = [], list(results), case.workload.dtype
    for name in names[1:]:
        if mismatch := find_mismatch(results[names[0]].numbers, results[name].numbers, dtype):
            mismatches.append(f"{case.name}: {names[0]} and {name} disagree: {mismatch}")
    return Comparison(case, {} if mismatches else results, failures + mismatches)


def format_duration(seconds: float) -> str:
    """Return three significant digits with a unit, or an empty string for NaN."""
    if math.isnan(seconds):
        return ""
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def format_timing(result: Result) -> str:
    half_range = (max(result.times) - min(result.times)) / 2 / result.time
    return format_duration(result.time) + (f" ± {half_range:.0%}" if len(result.times) > 1 else "")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_summary(
    cases: dict[BenchmarkCase, Sequence[str]], runner: Runner
) -> Sequence[Comparison]:
    """Measure each case with its frameworks, and print the table of docs/benchmarks.md."""
    start_titles = "First result", "With disk cache", "Peer's first result"
    print_header("Workload", "Per", "glassgrad", "Fastest peer", "Speedup", *start_titles, "MB")
    comparisons = []
    for case, frameworks in cases.items():
        comparison = compare_outcomes(case, runner.measure_frameworks(case.workload, frameworks))
        comparisons.append(comparison)
        subject = comparison.results.get(case.subject)
        start_cells = map(format_duration, _measure_starts(comparison, runner))
        megabytes = f"{subject.peak_bytes / 1e6:.0f}" if subject else ""
        print_row(
            case.name, case.workload.unit, *comparison.format_cells(), *start_cells, megabytes
        )
    return comparisons


def _measure_starts(comparison: Comparison, runner: Runner) -> list[float]:
    """Return the times to the first result: the subject's, again with its cache, and the peer's."""
    case, results, peer = comparison.case, comparison.results, comparison.fastest_peer
    is_eager = case.workload.kind in EAGER_KINDS or case.subject.endswith("eager")
    if is_eager or case.workload.total_epochs or case.subject not in results:
        return [math.nan] * 3
    return [
        results[case.subject].first_result_time,
        runner.measure_cached_start(case.workload, case.subject),
        results[peer].first_result_time if peer else math.nan,
    ]


def print_details(comparisons: Sequence[Comparison]) -> None:
    print_header("Workload", "Framework", "Time", "First result", "MB")
    for comparison in comparisons:
        for name, result in comparison.results.items():
            cells = format_duration(result.first_result_time), f"{result.peak_bytes / 1e6:.0f}"
            print_row(comparison.case.name, name, format_timing(result), *cells)
