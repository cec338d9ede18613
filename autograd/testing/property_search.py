"""`check_gradients`: a Hypothesis search for a point where a gradient is wrong."""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.testing.gradcheck import NonFiniteOutputError, gradcheck
from autograd.testing.strategies import rounded_floats


def check_gradients(
    fn: Callable[..., Any],
    domain: Sequence[tuple[float, float]],
    order: int = 1,
    examples: int = 100,
    seed: int = 0,
) -> None:
    """Run `gradcheck` over a box of points, and report the minimal one at which it fails.

    `domain` has a range (low, high) for each argument. Points where `fn` is not finite are skipped.

    >>> from autograd import Op
    >>> check_gradients(lambda x, y: x * y.log(), [(-5, 5), (0.1, 10)])
    >>> size = Op("size", abs, lambda x: 1.0)
    >>> check_gradients(lambda x: size(x), [(-5, 5)])
    Traceback (most recent call last):
    AssertionError: the derivative by x is wrong at (-1): backward gives 1, but finite
    differences give -1...
    """
    from hypothesis import strategies

    box = np.asarray(domain, dtype=float)
    if box.shape[1:] != (2,) or not all(-math.inf < low <= high < math.inf for low, high in box):
        raise ValueError(
            "domain has one finite range (low, high) for each argument, as in "
            f"[(-5, 5), (0.1, 10)], but is {domain!r:.80}"
        )
    checked_count = 0

    @functools.cache  # shrinking tries many floats that round to one point
    def is_failing(point: tuple[float, ...]) -> bool:
        nonlocal checked_count
        try:
            gradcheck(fn, point, order)
        except NonFiniteOutputError:
            return False
        except AssertionError:
            return True
        checked_count += 1
        return False

    points = strategies.tuples(*(rounded_floats(low, high) for low, high in box.tolist()))
    if (point := find_minimal_example(points, is_failing, examples, seed)) is not None:
        gradcheck(fn, point, order)
    if not checked_count:
        raise AssertionError(f"the function is not finite at any point tried in {domain}")


def find_minimal_example(
    strategy: Any, is_failing: Callable[[Any], Any], examples: int, seed: int
) -> Any:
    """The simplest example of a Hypothesis strategy that fails, or None if none was found.

    >>> from hypothesis import strategies
    >>> find_minimal_example(strategies.integers(), lambda n: n > 9, examples=100, seed=0)
    10
    """
    from hypothesis import HealthCheck, Phase, find, settings
    from hypothesis.errors import NoSuchExample

    options = settings(
        max_examples=examples,
        phases=[Phase.generate, Phase.shrink],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    try:
        return find(strategy, is_failing, settings=options, random=random.Random(seed))
    except NoSuchExample:
        return None
