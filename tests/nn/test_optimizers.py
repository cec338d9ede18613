"""Ten steps of each optimiser, by hand, eager and compiled, against its published algorithm."""

import numpy as np
import pytest
from pytest import approx

import nn
from autograd import Value

X = np.array([[0.5, -1.0], [1.5, 0.3], [-0.7, 0.8], [0.1, 0.1]])
Y = np.array([1.0, -2.0, 0.5, 0.0])
STEPS = range(1, 11)
CASES = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.05}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.05}),
    ("AdamW", {"lr": 0.1}),
    ("Rprop", {}),
    ("Rprop", {"lr": 0.3, "etas": (0.4, 1.5), "step_sizes": (0.1, 0.5)}),
]


def compute_gradient(w):
    """The gradient of the mean squared error of a linear model, whose last weight is its bias."""
    design = np.column_stack([X, np.ones(len(X))])
    return 2 * design.T @ (design @ w - Y) / len(X)


def run_sgd(w, lr=1e-3, momentum=0.0, weight_decay=0.0):
    velocity = 0.0
    for _ in STEPS:
        velocity = momentum * velocity + compute_gradient(w) + weight_decay * w
        w = w - lr * velocity
    return w


def run_adam(w, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0, decoupled=0.0):
    m = v = 0.0
    for t in STEPS:
        g = compute_gradient(w) + weight_decay * w
        m, v = betas[0] * m + (1 - betas[0]) * g, betas[1] * v + (1 - betas[1]) * g**2
        w = w - lr * (
            m / (1 - betas[0] ** t) / (np.sqrt(v / (1 - betas[1] ** t)) + eps) + decoupled * w
        )
    return w


def run_rprop(w, lr=0.01, etas=(0.5, 1.2), step_sizes=(1e-6, 50)):
    previous, size = 0.0, lr
    for _ in STEPS:
        agreement = compute_gradient(w) * previous
        size = np.clip(size * np.select([agreement < 0, agreement > 0], etas, 1.0), *step_sizes)
        previous = np.where(agreement < 0, 0.0, compute_gradient(w))
        w = w - size * np.sign(previous)
    return w


ORACLES = {
    "SGD": run_sgd,
    "Adam": run_adam,
    "AdamW": lambda w, **options: run_adam(w, decoupled=0.01, **options),
    "Rprop": run_rprop,
}


@pytest.fixture(params=["loop", "eager", "compiled"])
def take_ten_steps(request):
    def train(net, optimizer):
        if request.param != "loop":
            compiled = request.param == "compiled"
            nn.fit(net, X, Y, loss=nn.mse, optimizer=optimizer, epochs=10, compiled=compiled)
        for _ in STEPS if request.param == "loop" else ():
            optimizer.zero_grad()
            (sum(nn.mse(net(x), y) for x, y in zip(X, Y)) / len(X)).backward()
            optimizer.step()
        return net.parameters().data

    return train


@pytest.mark.parametrize(("name", "options"), CASES)
def test_ten_steps_follow_the_algorithm(take_ten_steps, name, options):
    net = nn.Linear(2, 1)
    expected = ORACLES[name](net.parameters().data, **options)
    assert take_ten_steps(net, getattr(nn, name)(net.parameters(), **options)) == approx(
        expected, 1e-10
    )


@pytest.mark.parametrize(("name", "options"), CASES)
def test_ten_steps_in_two_groups_match_pytorchs(take_ten_steps, name, options):
    torch = pytest.importorskip("torch")
    net = nn.MLP(2, [3, 1], nn.tanh)
    reference = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Tanh(), torch.nn.Linear(3, 1))
    reference.double().load_state_dict({k: torch.tensor(x) for k, x in net.state_dict().items()})

    def make_groups(first, last):
        return [{"params": first.parameters(), "lr": 0.2}, {"params": last.parameters()}]

    reference_optimizer = getattr(torch.optim, name)(
        make_groups(reference[0], reference[2]), **options
    )
    for _ in STEPS:
        reference_optimizer.zero_grad()
        torch.nn.functional.mse_loss(reference(torch.tensor(X))[:, 0], torch.tensor(Y)).backward()
        reference_optimizer.step()
    expected = torch.nn.utils.parameters_to_vector(reference.parameters()).tolist()
    optimizer = getattr(nn, name)(make_groups(*net.layers), **options)
    assert take_ten_steps(net, optimizer) == approx(expected, abs=1e-7)


def test_only_the_optimizers_values_learn(take_ten_steps):
    net = nn.Linear(2, 1)
    before = net.parameters().data
    after = take_ten_steps(net, nn.Adam([net.weight[0][1]], weight_decay=0.1))
    assert (after != before).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda w: nn.SGD([]), "no Values"),
        (lambda w: nn.SGD([w], lr=-0.1), "lr must be"),
        (lambda w: nn.Adam([w], betas=(0.9, 1.0)), "betas must be"),
        (lambda w: nn.SGD([{"params": [w]}, {"params": [w]}]), "more than one"),
        (lambda w: nn.SGD([{"params": [w], "rate": 1}]), "rate"),
    ],
)
def test_wrong_settings_are_rejected(build, message):
    with pytest.raises(ValueError, match=message):
        build(Value(1.0))


def test_a_rule_may_return_its_own_state():
    class Rotate(nn.Optimizer):
        def start(self, group):
            return 2.0, 3.0

        def rule(self, weight, gradient, state, lr):
            return state[1], weight, state[0]

    optimizer = Rotate([w := Value(1.0)], lr=1.0)
    optimizer.step()
    assert (w.data, optimizer.states[0].ravel().tolist()) == (3, [1, 2])


def test_assigning_lr_keeps_the_ratios_between_groups():
    rates = (0.0, 0.1, 0.001)
    optimizer = nn.SGD([{"params": [Value(0.0)], "lr": rate} for rate in rates])
    optimizer.lr *= 0.5
    assert [group["lr"] for group in optimizer.param_groups] == approx([0, 0.05, 0.0005])
    optimizer.lr = 0.0  # as a warm-up does
    optimizer.lr = 0.1
    assert [group["lr"] for group in optimizer.param_groups] == approx(rates)
