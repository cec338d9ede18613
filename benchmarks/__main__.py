"""Time glassgrad and its peers, after checking that all compute the same numbers.

  python -m benchmarks                            every case, with every peer's figures
  python -m benchmarks --quick                    every case with fewer samples: the manual's table
  python -m benchmarks surface cora               the cases whose names have these prefixes
  python -m benchmarks --frameworks glassgrad     no peers, for tuning
  python -m benchmarks sweep [NUMBER ...]         seeded random models, or some of them
  python -m cProfile -m benchmarks moons --frameworks glassgrad --in-process

GLASSGRAD_THREADS and GLASSGRAD_CPU affect only glassgrad; `taskset` limits every framework.
"""

from __future__ import annotations

import argparse
import os
import sys

from benchmarks import report, sweep
from benchmarks.cases import CASES, BenchmarkCase
from benchmarks.interleaving import Runner
from benchmarks.measure import Sampling

FULL_SAMPLING = Sampling(sample_seconds=0.25, sample_count=9)
QUICK_SAMPLING = Sampling(sample_seconds=0.05, sample_count=5, max_seconds=2.5)
SLOW_TO_COMPILE = "torch-compile", "pyg-compile"  # tens of seconds for each case


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="cases:" + "".join(f"\n  {c.name}: {', '.join(c.frameworks)}" for c in CASES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="prefixes of case names, or 'sweep'")
    add("--frameworks", default="", help="prefixes of framework names, as in glassgrad,jax-fused")
    add("--quick", action="store_true", help="take fewer samples, and omit torch.compile")
    add("--in-process", action="store_true", help="start no processes, for a profiler or debugger")
    add("--timeout", type=float, help="seconds to wait for a result (600; with --quick, 40)")
    add("--data", metavar="DIRECTORY", help="contains Cora and MUTAG (default: GLASSGRAD_DATA)")
    add("--models", type=int, default=32, help="the number of models in a sweep (32)")
    add("--seed", type=int, default=0, help="the seed of a sweep (0)")
    return parser


def main() -> None:
    parser = _build_parser()
    options = parser.parse_intermixed_args()
    sys.stdout.reconfigure(encoding="utf-8")
    if options.data:
        os.environ["GLASSGRAD_DATA"] = options.data
    is_sweep = options.names[:1] == ["sweep"]
    names, prefixes = options.names[is_sweep:], tuple(options.frameworks.split(","))

    def matches_name(case: BenchmarkCase, name: str) -> bool:
        return case.name == name if is_sweep else case.name.startswith(name)

    def select_frameworks(case: BenchmarkCase) -> list[str]:
        omitted = SLOW_TO_COMPILE if options.quick else ()
        return [x for x in case.frameworks if x.startswith(prefixes) and x not in omitted]

    cases = {
        case: frameworks
        for case in (sweep.make_cases(options.models, options.seed) if is_sweep else CASES)
        if (not names or any(matches_name(case, name) for name in names))
        and (frameworks := select_frameworks(case))
    }
    all_frameworks = {name for frameworks in cases.values() for name in frameworks}
    for name in names:
        if not any(matches_name(case, name) for case in cases):
            parser.error(f"no case named {name!r} has these frameworks; --help lists the cases")
    for prefix in prefixes:
        if not any(name.startswith(prefix) for name in all_frameworks):
            parser.error(f"no selected case has the framework {prefix!r}; --help lists them")

    # A process is reused, which saves its imports, unless its memory is reported.
    persistent = [
        name
        for name in all_frameworks
        if is_sweep or (options.quick and not name.startswith("glassgrad"))
    ]
    sampling = QUICK_SAMPLING if options.quick else FULL_SAMPLING
    timeout = options.timeout or (40 if options.quick else 600)
    runner = Runner(sampling, timeout, persistent, options.in_process)

    for name in "GLASSGRAD_THREADS", "GLASSGRAD_CPU":
        if name in os.environ:
            print(f"{name}={os.environ[name]}")
    comparisons = (sweep.print_sweep if is_sweep else report.print_summary)(cases, runner)
    if not (is_sweep or options.quick):
        report.print_details(comparisons)
    if errors := [error for comparison in comparisons for error in comparison.errors]:
        sys.exit("\n" + "\n".join(errors))


if __name__ == "__main__":
    main()
