"""State that changes between calls, or during one, is never frozen into a compiled program."""

import dataclasses
import itertools
import time
import types

import numpy as np
import pandas as pd
import pytest

import autograd as ag
import nn
from autograd import TraceError, Value, jit


def test_a_changed_dataframe_cell_is_seen():
    frame = pd.DataFrame({"rate": [2.0, 5.0]})
    scale = jit(lambda x: x * frame.loc[0, "rate"])
    assert scale(1.0) == 2
    frame.loc[0, "rate"] = 3.0
    assert scale(1.0) == 3


@dataclasses.dataclass
class Config:
    rate: float = 2.0


def _scale(x, **options):
    return x * next(iter(options.values()))


@pytest.mark.parametrize("to_dict", [lambda x: vars(x), lambda x: dataclasses.asdict(x)])
def test_an_attribute_read_by_reflection_is_seen(to_dict):
    config = Config()
    scale = jit(lambda x: _scale(x, **to_dict(config)))
    assert scale(1.0) == 2
    config.rate = 3.0
    assert scale(1.0) == 3


def test_a_mapping_proxy_is_seen():
    rates = {"rate": 2.0}
    proxy = types.MappingProxyType(rates)
    scale = jit(lambda x: x * proxy["rate"])
    assert scale(1.0) == 2
    rates["rate"] = 3.0
    assert scale(1.0) == 3


def test_a_callback_can_edit_a_large_array(compiled):
    w, mask = Value(1.0), np.ones((100, 100))
    history = nn.fit(
        lambda x: w * mask[99, 99],
        [0.0],
        [0.0],
        loss=nn.mse,
        optimizer=nn.SGD([w], lr=0.0),
        epochs=2,
        callback=lambda history: mask.fill(2.0),
        compiled=compiled,
    )
    assert history.loss == [1, 4]


WEIGHT, COUNTER = Value(1.0), itertools.count()
VOLATILE = {
    "clock": lambda x: x + int(time.time()),
    "gradient": lambda x: x * WEIGHT.grad,
    "iterator": lambda x: x + next(COUNTER),
}


@pytest.mark.parametrize("name", VOLATILE)
def test_a_volatile_number_raises(name):
    with pytest.raises(TraceError, match="frozen"):
        jit(VOLATILE[name])(1.0)


class Stateful(nn.Module):
    def __init__(self, update):
        self.update, self.total, self.calls, self.previous = update, 0.0, 0, None

    def forward(self, x):
        return self.update(self, x)


def accumulate(model, x):
    model.total = model.total + x
    return model.total


def accumulate_silently(model, x):
    model.total += x
    return x


def warm_up(model, x):
    model.calls += 1
    return x if model.calls > 100 else 0.0


def subtract_previous(model, x):
    result = x if model.previous is None else x - model.previous
    model.previous = x
    return result


@pytest.mark.parametrize(
    ("update", "name"),
    [
        (accumulate, "total"),
        (accumulate_silently, "total"),
        (warm_up, "calls"),
        (subtract_previous, "previous"),
    ],
)
def test_state_carried_between_calls_raises_and_is_kept(update, name):
    model = Stateful(update)
    with pytest.raises(TraceError, match=f"changes `{name}`"):
        nn.predict(model, [1.0, 2.0, 3.0])
    assert (model.total, model.calls, model.previous) == (0, 0, None)


def test_a_stored_activation_and_a_cache_are_harmless():
    def store(model, x):
        if model.previous is None:
            model.previous = [2.0]
        model.hidden = x * model.previous[0]
        return model.hidden + 1

    model = Stateful(store)
    for _ in range(2):
        assert nn.predict(model, [1.0, 2.0]).tolist() == [3, 5]


def test_a_closure_may_be_updated_once_but_not_read():
    count, log = 0, []

    def record(x):
        nonlocal count
        count += 1
        log.append(x)
        return x

    assert (jit(record)(1.0), count, len(log)) == (1, 1, 1)
    with pytest.raises(TraceError, match="changes `count`"):
        jit(lambda x: record(x) if count < 50 else -x)(1.0)


def test_a_change_to_an_argument_raises():
    def reset(state):
        state["x"] = 0.0

    with pytest.raises(TraceError, match="arguments"):
        jit(reset)({"x": 1.0})


def update_an_alias(matrix):
    alias = matrix
    alias += 1
    return matrix + alias


def update_each_row(matrix):
    for row in matrix:
        row *= 2
    return matrix


@pytest.mark.parametrize("function", [update_an_alias, update_each_row])
def test_an_update_in_place_that_would_be_lost_raises(function):
    with pytest.raises(TraceError, match="immutable"):
        jit(function)(np.eye(2))


def test_a_step_of_scan_with_a_side_effect_is_unrolled():
    def count_steps(x):
        steps = []
        x, _ = ag.scan(lambda x, _: (2 * x, steps.append(1)), x, length=3)
        return x + len(steps)

    assert jit(count_steps)(1.0) == 11
