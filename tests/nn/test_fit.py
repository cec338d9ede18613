"""`fit` and `predict`: their options, and data as people have it."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import autograd
import nn
from autograd import Value, Vector

X = np.random.default_rng(0).integers(-8, 8, (11, 2)) / 4  # exact in float32 too
Y = X @ [2.0, -1.0] + 0.5


@pytest.fixture
def fit(compiled):
    """`nn.fit` with plain defaults, run each way."""

    def train(model, X=X, Y=Y, **options):
        if "optimizer" not in options:
            options["optimizer"] = nn.SGD(model.parameters(), lr=0.1)
        return nn.fit(model, X, Y, **{"loss": nn.mse, "epochs": 3, "compiled": compiled} | options)

    return train


def make_zero_line():
    model = nn.Linear(2, 1)
    model.parameters().data = 0.0
    return model


def test_a_penalised_line_is_ridge_regression(fit):
    model = make_zero_line()
    history = fit(model, epochs=120, penalty=lambda: 0.3 * sum(p**2 for p in model.parameters()))
    design = np.column_stack([X, np.ones(len(X))])
    ridge = np.linalg.solve(design.T @ design / len(X) + 0.3 * np.eye(3), design.T @ Y / len(X))
    assert model.parameters().data == approx(ridge, abs=1e-6)
    assert len(history.loss) == 120
    assert history.loss[0] == approx(np.mean(Y**2))
    assert history.loss[-1] == approx(np.mean((design @ ridge - Y) ** 2) + 0.3 * ridge @ ridge)


def make_strided(array):
    return np.repeat(array, 2, axis=0)[::2]


def make_read_only(array):
    return np.frombuffer(array.tobytes()).reshape(array.shape)


def make_misaligned(array):
    return np.frombuffer(b"." + array.tobytes(), offset=1).reshape(array.shape)


FORMATS = {
    "columns": lambda a: a.reshape(len(a), -1),
    "lists": lambda a: a.tolist(),
    "DataFrames": lambda a: pd.DataFrame(a, index=range(100, 100 - len(a), -1)),
    "nullable DataFrames": lambda a: pd.DataFrame(a).astype("Float64"),
    "a column of vectors": lambda a: pd.Series(list(a)),
    "float32": lambda a: a.astype("float32"),
    "big-endian": lambda a: a.astype(">f8"),
    "by columns": np.asfortranarray,
    "strided": make_strided,
    "read-only": make_read_only,
    "misaligned": make_misaligned,
}


@pytest.mark.parametrize("form", FORMATS)
def test_every_form_of_the_data_returns_the_same_step(fit, compiled, form):
    model = make_zero_line()
    fit(model, FORMATS[form](X), FORMATS[form](Y), epochs=1)
    weights = 0.2 * X.T @ Y / len(X)
    assert model.parameters().data == approx([*weights, 0.2 * Y.mean()])
    predictions = nn.predict(model, FORMATS[form](X), compiled=compiled)
    assert predictions == approx((X @ weights + 0.2 * Y.mean())[:, None])


def test_a_row_of_a_flat_array_is_a_number_and_any_function_is_a_model(fit, compiled):
    rate, t = Value(0.0), np.linspace(0, 1, 5)

    def decay(t):
        return (-rate * t).exp()

    optimizer = nn.SGD([rate], lr=2.0)
    fit(
        decay,
        t,
        np.exp(-t)[:, None],
        loss=lambda o, y: (y.log() - o.log()) ** 2 / 2,
        optimizer=optimizer,
        epochs=20,
    )
    assert nn.predict(decay, t, compiled=compiled) == approx(np.exp(-t))


def test_values_in_the_data_can_learn(fit):
    codes = [Vector([0.0]), Vector([0.0]), Vector([0.0])]
    fit(lambda x: x, codes, [1, 2, 3], optimizer=nn.SGD(codes, lr=0.5), batch_size=1, epochs=1)
    assert [code[0].data for code in codes] == [1, 2, 3]


@pytest.mark.parametrize("batch_size", [1, 4, 11, 50])
def test_an_epoch_visits_each_row_once_and_weights_batches_by_size(fit, batch_size):
    visits = nn.Embedding(11, 1)
    visits.weight.data = 0.0
    history = fit(visits, range(11), Y, loss=lambda o, y: o[0] + y, epochs=1, batch_size=batch_size)
    sizes = np.diff([*range(0, 11, batch_size), 11])
    assert sorted(visits.weight.data[:, 0]) == approx(sorted(-0.1 / np.repeat(sizes, sizes)))
    assert history.loss == approx([Y.mean()])


def test_the_seed_fixes_weights_shuffles_and_dropout(fit):
    def compute_losses(seed):
        nn.manual_seed(seed)
        return fit(nn.Sequential(nn.Linear(2, 8), nn.Dropout(), nn.Linear(8, 1)), batch_size=4).loss

    assert compute_losses(1) == compute_losses(1) != compute_losses(2)


def test_batches_are_shuffled_alike_eager_and_compiled():
    def compute_losses(seed, compiled):
        nn.manual_seed(seed)
        model = make_zero_line()
        options = {"optimizer": nn.Adam(model.parameters(), lr=0.1), "compiled": compiled}
        return nn.fit(model, X, Y, loss=nn.mse, epochs=5, batch_size=3, **options).loss

    assert compute_losses(1, True) == approx(compute_losses(1, False), rel=1e-9)
    assert compute_losses(1, True) != approx(compute_losses(2, True))


def test_float32_trains_to_float32_accuracy():
    model = make_zero_line()
    options = {"optimizer": nn.SGD(model.parameters(), lr=0.2), "dtype": np.float32}
    nn.fit(model, X, Y, loss=nn.mse, epochs=200, **options)
    assert nn.predict(model, X, dtype="float32")[:, 0] == approx(Y, abs=1e-5)


def test_patience_stops_early_and_restores_the_best_weights(fit):
    model = make_zero_line()
    history = fit(model, epochs=100, validation=(X, Y / 2), patience=3)
    best = int(np.argmin(history.validation_loss))
    assert len(history.loss) == len(history.validation_loss) == best + 4 < 100
    restored = np.mean((nn.predict(model, X, compiled=False)[:, 0] - Y / 2) ** 2)
    assert restored == approx(history.validation_loss[best])


def test_validation_and_predict_turn_dropout_off_even_inside_a_lambda(fit, compiled):
    dropout, scale = nn.Dropout(1.0), Value(1.0)
    options = {"optimizer": nn.SGD([scale]), "epochs": 1, "validation": (X, X)}
    with pytest.warns(UserWarning, match="changed no weight"):
        history = fit(lambda x: dropout(x) * scale, X, X, **options)
    assert (history.loss, history.validation_loss) == (approx([np.mean(X**2)]), [0])
    assert (nn.predict(lambda x: dropout(x), X, compiled=compiled) == X).all()
    assert dropout.training


def test_a_step_on_one_example_keeps_the_sign_of_zero(fit):
    w = Value(1.0)
    options = {"optimizer": nn.SGD([w], lr=0), "batch_size": 1, "epochs": 1}
    assert fit(lambda x: w * (1 / x).tanh(), [-0.0, -0.0], [1, 1], **options).loss == [4]


@pytest.mark.parametrize("count", [1, 6])  # a table is read as sparse only if it is not batched
@pytest.mark.parametrize("density", [1.0, 0.02])
def test_steps_on_one_example_equal_eager_steps(density, count):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(count, 300)) * (rng.random((count, 300)) < density)

    def train_weights(compiled):
        nn.manual_seed(0)
        model = nn.Sequential(nn.Linear(300, 9), nn.LayerNorm(9), nn.tanh, nn.Linear(9, 3))
        options = {"optimizer": nn.Adam(model.parameters()), "batch_size": 1, "compiled": compiled}
        nn.fit(model, rows, np.arange(count) % 3, loss=nn.cross_entropy, epochs=2, **options)
        return model.parameters().data

    assert train_weights(True) == approx(train_weights(False), abs=1e-9)


def test_a_callback_sees_each_epoch_and_its_changes_count(fit):
    model, seen = make_zero_line(), []
    optimizer = nn.SGD(model.parameters(), lr=0.1)

    def callback(history):
        seen.append((len(history.loss), model.bias[0].data))
        optimizer.lr, model.bias.data = 0.0, 5.0

    fit(model, optimizer=optimizer, callback=callback)
    assert seen == [(1, approx(0.2 * Y.mean())), (2, 5), (3, 5)]


def test_predict_always_traces_afresh(compiled):
    settings = {"scale": 1.0}

    def model(x):
        return x * settings["scale"]

    nn.predict(model, [1.0], compiled=compiled)
    settings["scale"] = 2.0
    assert nn.predict(model, [1.0], compiled=compiled) == [2]


def test_a_model_may_branch(compiled):
    def size(x):
        return x if x > 0 else -x

    assert nn.predict(size, [-1.0, 2.0], compiled=compiled).tolist() == [1, 2]


def replace_cell(array, index, cell):
    array = array.astype(object if cell is None or isinstance(cell, str) else float)
    array[index] = cell
    return array


FRAME = pd.DataFrame(X, columns=["age", "height"])
BAD_DATA = [
    ({"Y": Y[:-1]}, "X has 11 rows and Y has 10"),
    ({"X": [], "Y": []}, "at least one example"),
    ({"X": replace_cell(X, (7, 1), np.nan)}, "X holds nan in row 7, column 1"),
    ({"Y": replace_cell(Y, 3, -np.inf)}, "Y holds -inf in row 3"),
    ({"X": replace_cell(X, (2, 0), None).tolist()}, "None in row 2, column 0"),
    ({"X": replace_cell(X, (4, 1), "1,5").tolist()}, "'1,5' in row 4, column 1"),
    ({"X": FRAME.assign(height="tall")}, "'tall' in row 0, column 'height'"),
    ({"X": FRAME.astype("Float64").shift(-1)}, "in row 10, column 'age'"),
    ({"X": np.ma.masked_equal(replace_cell(X, (5, 0), -999), -999)}, "row 5, column 0"),
    ({"Y": np.arange(11).astype("datetime64[ns]")}, "row 0. Encode"),
    ({"X": X + 1j}, "real numbers"),
    ({"X": [*X.tolist()[:-1], [1.0]]}, r"(?s)takes 2 inputs.*row 10 of X has shape \(1,\)"),
    ({"X": np.ones((11, 1, 2))}, "(?s)one example.*Flatten"),
    ({"X": np.ones((11, 3))}, "takes 2 inputs, but got 3"),
    ({"X": X[:, 0]}, "(?s)but got 1.*X is flat"),
    ({"X": [[Value(1.0), np.nan]], "Y": [0]}, "nan in row 0, column 1"),
    ({"Y": X}, "1 numbers, but the target has 2"),
    ({"validation": (X, replace_cell(Y, 9, np.nan))}, "validation Y holds nan in row 9"),
    ({"patience": 3}, "validation"),
    ({"batch_size": 0}, "batch_size"),
    ({"dtype": "float16"}, "dtype"),
]


@pytest.mark.parametrize(("options", "message"), BAD_DATA)
def test_bad_data_is_rejected_by_its_location_and_changes_no_weight(fit, options, message):
    model = make_zero_line()
    with pytest.raises(ValueError, match=message):
        fit(model, **options)
    assert not model.parameters().data.any()


def test_numbers_too_large_for_the_type_are_told_from_a_sum_that_is():
    assert nn.predict(lambda x: x, [1e308, 1e308]).tolist() == [1e308, 1e308]
    with pytest.raises(ValueError, match="1e.308 in row 1. Scale it to fit float32"):
        nn.predict(lambda x: x, [0.0, 1e308], dtype="float32")


@pytest.mark.parametrize("batch_size", [None, 1, 3])
def test_a_bad_class_is_named_by_the_users_own_row(fit, batch_size):
    good, options = np.zeros(11), {"loss": nn.cross_entropy, "batch_size": batch_size}
    with pytest.raises(ValueError, match="row 8 of the examples: class 7 is not one of the 3"):
        fit(nn.Linear(2, 3), X, replace_cell(good, 8, 7), **options)
    with pytest.raises(ValueError, match="validation data, row 5 of the examples: class 3"):
        fit(nn.Linear(2, 3), X, good, validation=(X, replace_cell(good, 5, 3)), **options)


def test_a_bad_label_is_named_by_its_row(fit):
    with pytest.raises(ValueError, match="row 6 of the examples: a hinge label"):
        fit(make_zero_line(), X, replace_cell(np.ones(11), 6, 0), loss=nn.hinge, batch_size=2)


def test_predict_records_nothing_and_leaves_gradients_alone(compiled):
    model = nn.MLP(2, [3, 1], nn.tanh)
    slopes = nn.predict(autograd.grad(model), X, compiled=compiled)
    perturbed = nn.predict(model, X + [1e-6, 0], compiled=compiled)
    assert slopes[:, :1] == approx(
        (perturbed - nn.predict(model, X, compiled=compiled)) / 1e-6, 1e-4
    )
    assert not model.parameters().grad.any()


def test_predict_keeps_the_shape_of_a_list_of_vectors(compiled):
    result = nn.predict(lambda x: [x, 2 * x, 3 * x], X, compiled=compiled)
    assert result == approx(X[:, None, :] * np.array([[1], [2], [3]]))
    with pytest.raises(ValueError, match="shapes"):
        nn.predict(lambda x: [x, x[:1]], X, compiled=compiled)


def test_a_nan_validation_loss_is_never_the_best(fit):
    w = Value(1.0)
    with pytest.raises(FloatingPointError, match="validation loss is NaN after epoch 1"):
        options = {"optimizer": nn.SGD([w]), "validation": ([-1.0], [0.0]), "patience": 2}
        fit(lambda x: w * x.sqrt(), [4.0], [1.0], **options)
    assert w.data < 1


def test_an_optimizer_given_the_model_itself_says_what_to_pass():
    with pytest.raises(TypeError, match=r"model\.parameters\(\)"):
        nn.Adam(make_zero_line())
