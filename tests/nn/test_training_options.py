"""Metrics, clipping, schedules, unused weights and user-defined optimisers."""

import copy
import math

import numpy as np
import pytest
from pytest import approx

import autograd
import nn
from autograd import NotFiniteError, Value
from nn.training.rule_analysis import is_compilable

RNG = np.random.default_rng(0)
X, Y, LABELS = RNG.normal(size=(10, 2)), RNG.normal(size=10), RNG.integers(3, size=10)


@pytest.fixture
def fit(compiled):
    def fit_with_defaults(model, optimizer, targets=Y, **options):
        options = {"loss": nn.mse, "epochs": 3, "compiled": compiled} | options
        return nn.fit(model, X, targets, optimizer=optimizer, **options)

    return fit_with_defaults


def compute_gradient(weights):
    """Return the gradient of the mean squared error of a Linear(2, 1) with these weights."""
    design = np.column_stack([X, np.ones(len(X))])
    return 2 * design.T @ (design @ weights - Y) / len(X)


@pytest.mark.parametrize("batch_size", [None, 1, 4])
def test_metrics_are_means_over_the_examples(fit, batch_size):
    model = nn.Linear(2, 3)
    logits = X @ model.weight.data.T + model.bias.data
    is_correct = logits.argmax(axis=1) == LABELS
    history = fit(
        model,
        nn.SGD(model.parameters(), lr=0),
        LABELS,
        loss=nn.cross_entropy,
        batch_size=batch_size,
        validation=(X[:7], LABELS[:7]),
        metrics={"accuracy": "accuracy", "first is positive": lambda o, t: o[0] > 0},
    )
    assert history.metrics["accuracy"] == approx([is_correct.mean()] * 3)
    assert history.metrics["first is positive"] == approx([(logits[:, 0] > 0).mean()] * 3)
    assert history.validation_metrics["accuracy"] == approx([is_correct[:7].mean()] * 3)
    assert "validation_accuracy=" in repr(history)


def test_a_metric_has_no_effect_on_training_even_if_it_is_nan(fit):
    model = nn.Linear(2, 1)
    initial, errors = model.parameters().data, nn.predict(model, X)[:, 0] - Y
    metrics = {"mae": "mae", "nan": lambda o, t: (-1 - abs(o[0])).sqrt()}
    history = fit(model, nn.SGD(model.parameters(), lr=0.1), metrics=metrics, epochs=1)
    assert history.metrics["mae"] == approx([abs(errors).mean()])
    assert math.isnan(history.metrics["nan"][0])
    assert model.parameters().data == approx(initial - 0.1 * compute_gradient(initial))


@pytest.mark.parametrize(
    ("loss", "outputs", "targets", "expected"),
    [
        (nn.cross_entropy, [[1, 1], [1, 1], [0, 1], [2, 1]], [0, 1, 1, 0], 0.75),
        (nn.cross_entropy, [[1, 0], [1, 0]], [[0.9, 0.1], [0, 1]], 0.5),
        (nn.binary_cross_entropy, [0.4, 0.6], [0, 1], 1),
        (nn.binary_cross_entropy_with_logits, [[0.4, -1], [0.6, 1]], [[0, 0], [1, 1]], 0.75),
        (nn.hinge, [0.4, -0.1, 0.2, 0.3], [1, -1, -1, -1], 0.5),
    ],
)
def test_accuracy_follows_the_loss(compiled, loss, outputs, targets, expected):
    scale = Value(1.0)
    options = {"optimizer": nn.SGD([scale], lr=0), "epochs": 1, "compiled": compiled}
    history = nn.fit(
        lambda x: x * scale, outputs, targets, loss=loss, metrics=["accuracy"], **options
    )
    assert history.metrics == {"accuracy": [expected]}


@pytest.mark.parametrize("optimizer_name", ["SGD", "Adam", "AdamW"])
def test_clipping_and_a_schedule_match_pytorch(fit, optimizer_name):
    torch = pytest.importorskip("torch")
    model = nn.MLP(2, [3, 1], nn.tanh)
    reference = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Tanh(), torch.nn.Linear(3, 1))
    reference.double().load_state_dict({k: torch.tensor(x) for k, x in model.state_dict().items()})

    def build_optimizer(library, first, last):
        groups = [{"params": first.parameters(), "lr": 0.2}, {"params": last.parameters()}]
        return getattr(library, optimizer_name)(groups, lr=0.1, weight_decay=0.01)

    def schedule(step):
        return min(step / 2, 0.9**step)

    reference_optimizer = build_optimizer(torch.optim, reference[0], reference[2])
    scheduler, norms = torch.optim.lr_scheduler.LambdaLR(reference_optimizer, schedule), []
    for _ in range(12):
        reference_optimizer.zero_grad()
        torch.nn.functional.mse_loss(reference(torch.tensor(X))[:, 0], torch.tensor(Y)).backward()
        norms.append(torch.nn.utils.clip_grad_norm_(reference.parameters(), 2.0).item())
        reference_optimizer.step()
        scheduler.step()
    assert min(norms) < 2.0 < max(norms)
    optimizer = build_optimizer(nn, *model.layers)
    for epochs in (5, 7):  # the schedule continues from the optimiser's step count
        fit(model, optimizer, epochs=epochs, max_grad_norm=2.0, lr_schedule=schedule)
    expected = list(reference.parameters())
    assert model.parameters().data == approx(np.concatenate([x.data for x in expected], None))
    assert model.parameters().grad == approx(np.concatenate([x.grad for x in expected], None))
    assert optimizer.lr == 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "accuracy"}, "must be a list"),
        ({"metrics": ["f1"]}, "'f1' is not a metric"),
        ({"metrics": [nn.mse]}, "dict of names and functions"),
        ({"metrics": ["accuracy"]}, "no threshold"),
        ({"metrics": {"pair": lambda o, t: [t, t]}}, "one number for each row"),
        ({"max_grad_norm": 0}, "max_grad_norm must be"),
        ({"max_grad_norm": math.nan}, "max_grad_norm must be"),
        ({"lr_schedule": 0.5}, "lr_schedule must be a function"),
        ({"lr_schedule": lambda step: -1}, r"lr_schedule\(0\)"),
        ({"lr_schedule": lambda step: None}, r"lr_schedule\(0\)"),
        ({"callback": []}, "callback must be a function"),
        ({"validation": (X[:, :1], Y)}, "takes 2 inputs"),
    ],
)
def test_a_bad_option_raises_before_any_weight_changes(fit, options, message):
    model = nn.Linear(2, 1)
    initial = model.parameters().data
    with pytest.raises((TypeError, ValueError), match=message):
        fit(model, nn.SGD(model.parameters()), **options)
    assert (model.parameters().data == initial).all()


def test_a_callback_reads_the_gradient_of_the_last_step(fit):
    model = nn.Linear(2, 1)
    weights, gradients = [model.parameters().data], []

    def record(history):
        weights.append(model.parameters().data)
        gradients.append([weight.grad for weight in model.parameters()])

    fit(model, nn.SGD(model.parameters(), lr=0.1), callback=record)
    assert np.array(gradients) == approx(np.array([compute_gradient(x) for x in weights[:-1]]))


def test_a_read_only_callback_runs_when_it_is_due_and_at_the_end(fit):
    class Recorder(list):
        def get_next_epoch(self, history):
            return len(history.loss) // 4 * 4 + 4

        def __call__(self, history):
            self.append(len(history.loss))

    model, recorder = nn.Linear(2, 1), Recorder()
    fit(model, nn.SGD(model.parameters()), callback=recorder, epochs=10)
    assert recorder == [4, 8, 10]


def test_weights_that_the_loss_does_not_use_are_untouched(fit):
    used, unused, detached, single = nn.Linear(2, 1), nn.Linear(2, 1), nn.Linear(2, 1), Value(1.0)
    others = unused.parameters() + detached.parameters() + [single]
    optimizer = nn.AdamW(used.parameters() + others, lr=0.1, weight_decay=0.5)
    initial = others.data
    fit(lambda x: used(x) + detached(x).detach(), optimizer)
    assert (others.data == initial).all()
    trained = used.parameters().data
    fit(unused, optimizer)  # the momentum of `used` must not move it either
    assert (used.parameters().data == trained).all()
    assert (unused.parameters().data != initial[:3]).all()


def test_step_decays_a_used_array_whole_and_skips_an_unused_one():
    used, unused = nn.Embedding(2, 1), nn.Embedding(2, 1)
    used.weight.data = unused.weight.data = 1.0
    used(0)[0].backward()
    nn.SGD(used.parameters() + unused.parameters(), lr=0.1, weight_decay=1.0).step()
    assert used.weight.data[:, 0] == approx([0.8, 0.9])
    assert (unused.weight.data == 1).all()


@pytest.mark.parametrize("optimizer_type", [nn.SGD, nn.AdamW])
def test_an_optimizer_of_another_copy_of_the_model_raises(fit, optimizer_type):
    model = nn.Linear(2, 1)
    other = copy.deepcopy(model)
    with pytest.raises(ValueError, match="another copy"):
        fit(model, optimizer_type(other.parameters()))
    assert (other.parameters().data == model.parameters().data).all()


class ClippingStep(nn.SGD):
    def step(self):
        self.parameters.grad = np.clip(self.parameters.grad, -0.05, 0.05)
        super().step()


class StepCountRule(nn.Optimizer):
    def rule(self, weight, gradient, state, lr):
        return [weight - lr * gradient / self.steps]


class StepCountSettings(nn.SGD):
    def settings(self, group, step):
        return super().settings(group, step) | {"lr": group["lr"] / math.sqrt(step)}


class CountingRule(nn.Optimizer):
    def rule(self, weight, gradient, state, lr):
        self.call_count = getattr(self, "call_count", 0) + 1
        return [weight - lr * gradient / self.call_count]


class NumpyRule(nn.Optimizer):
    def rule(self, weight, gradient, state, lr):
        return [weight - lr * np.where(gradient > 0, 1.0, -0.5)]


@pytest.mark.parametrize(
    ("optimizer_type", "compute_direction"),
    [
        (ClippingStep, lambda gradient, step: np.clip(gradient, -0.05, 0.05)),
        (StepCountRule, lambda gradient, step: gradient / step),
        (StepCountSettings, lambda gradient, step: gradient / math.sqrt(step)),
        (CountingRule, lambda gradient, step: gradient / step),
        (NumpyRule, lambda gradient, step: np.where(gradient > 0, 1.0, -0.5)),
    ],
)
def test_an_optimizer_that_is_more_than_a_pure_rule_runs_as_written(
    fit, optimizer_type, compute_direction
):
    model = nn.Linear(2, 1)
    expected = model.parameters().data
    for step in range(1, 6):
        expected = expected - 0.1 * compute_direction(compute_gradient(expected), step)
    fit(model, optimizer_type(model.parameters(), lr=0.1), epochs=5)
    assert model.parameters().data == approx(expected)


def test_only_pure_rules_are_compiled():
    class NoisyRule(nn.Optimizer):
        def rule(self, weight, gradient, state, lr):
            return [weight - lr * (gradient + autograd.generator().normal())]

    class RuleWithOps(nn.Optimizer):
        def rule(self, weight, gradient, state, lr):
            return [weight - lr * autograd.maximum(gradient.tanh(), -0.5)]

    for optimizer_type in (nn.SGD, nn.Adam, nn.AdamW, nn.Rprop, RuleWithOps, NoisyRule):
        is_pure = optimizer_type is not NoisyRule
        assert is_compilable(optimizer_type([Value(0.0)], lr=0.1)) == is_pure


def test_a_callback_may_change_a_variable_that_the_rule_reads(fit):
    scale = [1.0]

    class ScaledDescent(nn.Optimizer):
        def rule(self, weight, gradient, state, lr):
            return [weight - lr * scale[0] * gradient]

    model = nn.Linear(2, 1)
    initial = model.parameters().data
    optimizer = ScaledDescent(model.parameters(), lr=0.1)
    fit(model, optimizer, callback=lambda history: scale.__setitem__(0, 0.0))
    assert model.parameters().data == approx(initial - 0.1 * compute_gradient(initial))


@pytest.mark.parametrize("error_type", [NotFiniteError, KeyboardInterrupt])
def test_patience_restores_the_best_weights_after_divergence_or_ctrl_c(fit, error_type):
    model, snapshots = nn.Linear(2, 1), []
    optimizer = nn.SGD(model.parameters(), lr=0.1)

    def destabilize(history):
        snapshots.append(model.parameters().data)
        if len(snapshots) == 3:
            optimizer.lr = 1e60
        if len(snapshots) == 4 and error_type is KeyboardInterrupt:
            raise KeyboardInterrupt

    with pytest.raises(error_type):
        fit(model, optimizer, epochs=100, validation=(X, Y), patience=50, callback=destabilize)
    assert (model.parameters().data == snapshots[2]).all()


def test_a_loss_that_reads_the_step_count_runs_eagerly_and_raises_compiled():
    weight = Value(0.0)
    optimizer = nn.SGD([weight], lr=1.0)
    options = {"loss": lambda output, y: optimizer.steps * output, "optimizer": optimizer}
    with pytest.raises(TypeError, match="reads optimizer.steps"):
        nn.fit(lambda x: weight, X, Y, epochs=4, **options)
    nn.fit(lambda x: weight, X, Y, epochs=4, compiled=False, **options)
    assert weight.data == approx(-6)


def test_unused_elements_of_a_vector_of_values_are_untouched(fit):
    weights = autograd.Vector([1.0, 1.0])
    fit(lambda x: x[0] * weights[0], nn.SGD(weights, lr=0.1, weight_decay=1.0))
    assert weights[0].data != 1 and weights[1].data == 1


def test_a_used_weight_decays_even_if_its_gradient_is_zero(fit):
    model = nn.MLP(2, [2, 1])
    model.layers[1].weight.data, initial = 0.0, model.layers[0].weight.data.copy()
    fit(model, nn.AdamW(model.parameters(), lr=0.1, weight_decay=1.0), epochs=1)
    assert model.layers[0].weight.data == approx(0.9 * initial)
