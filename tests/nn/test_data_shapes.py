"""Examples that are matrices, differ in length, are sparse, or have named columns."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from pytest import approx

import autograd
import nn
from autograd import Value

RNG = np.random.default_rng(0)
TOKENS = [RNG.integers(4, size=length).tolist() for length in (2, 4, 2, 3, 4, 2, 2, 3, 2)]


def fit(model, inputs, targets, **options):
    defaults = {"loss": nn.mse, "epochs": 2}
    if "optimizer" not in options:
        defaults["optimizer"] = nn.Adam(model.parameters(), lr=0.1)
    return nn.fit(model, inputs, targets, **defaults | options)


class NextToken(nn.Module):
    def __init__(self):
        self.embedding, self.cell, self.head = nn.Embedding(4, 2), nn.GRUCell(2, 2), nn.Linear(2, 4)

    def forward(self, tokens):
        h, logits = None, []
        for token in tokens:
            h = self.cell(self.embedding(token), h)
            logits.append(self.head(h))
        return logits


def compute_sequence_loss(logits, targets):
    return autograd.mean([nn.cross_entropy(x, target) for x, target in zip(logits, targets)])


@pytest.mark.parametrize("batch_size", [None, 1, 4])
def test_different_lengths_train_as_a_hand_written_shuffled_loop(compiled, batch_size):
    inputs, targets = [x[:-1] for x in TOKENS], [x[1:] for x in TOKENS]
    model = NextToken()
    reference = pickle.loads(pickle.dumps(model))
    optimizer, reference_optimizer = (nn.Adam(x.parameters(), lr=0.1) for x in (model, reference))
    optimizer._shuffle_rng, rng, size = (
        np.random.default_rng(1),
        np.random.default_rng(1),
        batch_size or 9,
    )
    history = fit(
        model,
        inputs,
        targets,
        loss=compute_sequence_loss,
        optimizer=optimizer,
        batch_size=batch_size,
        metrics={"length": lambda output, target: len(target)},
        validation=(inputs[:2], targets[:2]),
        compiled=compiled,
    )

    def compute_loss(rows):
        return autograd.mean(
            [compute_sequence_loss(reference(inputs[k]), targets[k]) for k in rows]
        )

    for _ in range(2):
        for rows in np.split(rng.permutation(9), range(size, 9, size)):
            reference_optimizer.zero_grad()
            compute_loss(rows).backward()
            reference_optimizer.step()
    assert model.parameters().data == approx(reference.parameters().data, abs=1e-9)
    assert history.validation_loss[-1] == approx(compute_loss([0, 1]).data)
    assert history.metrics["length"] == approx([np.mean([len(x) for x in targets])] * 2)


def test_predict_returns_an_array_or_a_list_in_the_order_of_the_rows(compiled):
    totals = nn.predict(autograd.sum, pd.Series(TOKENS), compiled=compiled)
    assert totals.tolist() == list(map(sum, TOKENS))
    matrices = [RNG.normal(size=(length, 2)) for length in (1, 3, 1)]
    outputs = nn.predict(lambda x: x @ [1.0, 2.0], matrices, compiled=compiled)
    assert [x.tolist() for x in outputs] == [approx(x @ [1.0, 2.0]) for x in matrices]


def test_an_error_names_the_original_row_of_a_sequence(compiled):
    model, tokens = NextToken(), [*TOKENS[:7], [0, 9, 0], TOKENS[8]]
    with pytest.raises(ValueError, match="row 7 of the examples: class 9"):
        fit(model, TOKENS, tokens, loss=compute_sequence_loss, batch_size=4, compiled=compiled)
    with pytest.raises(ValueError, match="row 7 of the examples: index 9"):
        nn.predict(model, tokens, compiled=compiled)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([[1, 2], [3], [4, None]], "None in row 2, column 1"),
        ([[1, 2], [3], [4, "x"]], "'x' in row 2, column 1"),
        ([[1, 2], []], "row 1 of X is empty"),
        ([[1, 2], 3], r"row 1 of X has shape \(\)"),
        ([[[1], [2, 3]]], "in X, row 0 holds sequences of different lengths"),
        ([[0] * length for length in range(1, 300)], "299 different shapes"),
        (np.where(np.arange(8).reshape(2, 2, 2) == 6, np.nan, 0), r"row 1, index \(1, 0\)"),
        (scipy.sparse.coo_array([[0, 0], [0, 0], [0, np.inf]]), "inf in row 2, column 1"),
    ],
)
def test_bad_examples_are_reported_by_location(inputs, message):
    with pytest.raises(ValueError, match=message):
        nn.predict(lambda x: x, inputs)


def test_inputs_and_targets_may_be_matrices(compiled):
    inputs, scale = RNG.normal(size=(4, 2, 3)), Value(0.0)

    options = {"optimizer": nn.SGD([scale], lr=0.5 / np.mean(inputs**2)), "compiled": compiled}
    fit(lambda x: scale * x.T, inputs, 3 * inputs.transpose(0, 2, 1), **options)
    assert scale.data == approx(3)
    with pytest.raises(ValueError, match=r"shape \(3, 2\), but the target has \(2, 3\)"):
        fit(lambda x: scale * x.T, inputs, inputs, **options)


@pytest.mark.parametrize("batch_size", [None, 1, 4])
@pytest.mark.parametrize("first_layer", [nn.tanh, nn.sigmoid], ids=["keeps zeros", "fills zeros"])
def test_sparse_data_trains_as_its_dense_form(compiled, batch_size, first_layer):
    rows, columns = [0, 0, 0, 2, 3, 4, 5], [3, 3, 69, 1, 0, 3, 9]  # a duplicate, and an empty row
    matrix = scipy.sparse.coo_matrix((RNG.normal(size=7), (rows, columns)), shape=(6, 70))

    def train(inputs, compiled):
        nn.manual_seed(0)
        model = nn.Sequential(first_layer, nn.Linear(70, 2))
        fit(model, inputs, np.eye(6, 2), batch_size=batch_size, compiled=compiled)
        return nn.predict(model, inputs, compiled=compiled)

    assert train(matrix, compiled) == approx(train(matrix.toarray(), False))
    assert matrix.nnz == 7


def test_sparse_data_stays_sparse():
    size = 20_000  # 3.2 GB if dense
    matrix, model = scipy.sparse.eye(size, format="csc"), nn.Linear(size, 1)
    model.parameters().data = 0.0
    targets, optimizer = np.resize([1.0, -1.0], size), nn.SGD(model.parameters(), lr=size / 2)
    tracemalloc.start()
    try:
        fit(model, matrix, targets, optimizer=optimizer, epochs=1)
        assert nn.predict(model, matrix)[:, 0] == approx(targets)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    with pytest.raises(ValueError, match="would expand 20,000 × 20,000"):
        fit(lambda x: model.bias[0] * x[0], matrix, targets, optimizer=optimizer)


FRAME = pd.DataFrame(RNG.normal(size=(5, 2)), columns=["age", "height"])
SWAPPED = FRAME[["height", "age"]]


def test_columns_are_matched_by_name_also_after_loading(compiled, tmp_path):
    model, loaded = nn.Linear(2, 2), nn.Linear(2, 2)
    history = fit(model, FRAME, FRAME, validation=(SWAPPED, SWAPPED), compiled=compiled)
    expected = nn.predict(model, FRAME.to_numpy())
    assert history.validation_loss[-1] == approx(np.mean((expected - FRAME.to_numpy()) ** 2))
    nn.save(model, tmp_path / "model")
    nn.load(loaded, tmp_path / "model")
    for candidate in (model, loaded, pickle.loads(pickle.dumps(model)), autograd.jit(model)):
        assert nn.predict(candidate, SWAPPED.assign(id=7), compiled=compiled) == approx(expected)
    optimizer = nn.SGD(model.parameters(), lr=0)
    resumed = fit(model, SWAPPED, FRAME, optimizer=optimizer, compiled=compiled)
    assert resumed.loss[0] == approx(history.validation_loss[-1])


def test_columns_that_cannot_be_matched_raise():
    model, inner = nn.Linear(2, 2), nn.Linear(2, 2)
    fit(model, FRAME, FRAME)
    fit(lambda x: inner(x).tanh(), FRAME, FRAME, optimizer=nn.SGD(inner.parameters()))
    for candidate, frame in [
        (model, FRAME.rename(columns={"age": "weight"})),
        (inner, SWAPPED),
        (nn.Sequential(model, nn.softmax), SWAPPED),
        (lambda x: nn.softmax(model(x)), SWAPPED),
    ]:
        with pytest.raises(ValueError, match=r"training data has \['age', 'height'\]"):
            nn.predict(candidate, frame)
