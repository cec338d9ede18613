"""The page of explore_graph and replay, in a browser."""

import itertools
import math
import webbrowser
from pathlib import Path
from urllib.request import url2pathname

import numpy as np
import pytest

import autograd
import nn
from autograd import Op, Value, explore_graph, replay
from autograd.core.graph import topological_order
from autograd.core.ops import OPS
from autograd.view.page.html_page import WEB_DIRECTORY, inline_modules
from autograd.view.page.partials import compile_partials

SLOPE = 1 / math.cosh(2) ** 2  # of tanh at a·b + a² = −2
TOKENS = [0, 3, 1, 2, 4]


def search(tab, name):
    tab.fill("#search", name)
    tab.press("#search", "Enter")


def edit_leaf(tab, name, number):
    search(tab, name)
    tab.fill("#editor", str(number))
    tab.press("#editor", "Enter")
    tab.wait_for_selector(f"#editor[value='{number:g}']")


def read_scalar(tab, name):
    """Return the value and the gradient as the panel shows them."""
    search(tab, name)
    is_leaf = tab.locator("#editor").count()
    value = tab.input_value("#editor") if is_leaf else tab.inner_text("#scalar-value")
    texts = value, tab.inner_text("#scalar-gradient")
    return [None if text == "?" else float(text) for text in texts]


def test_every_op_and_its_partials_agree_with_python(browser):
    special = [0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 30.0, -800.0, math.inf, -math.inf, math.nan]
    rng, cases = np.random.default_rng(0), []
    for op in OPS.values():
        samples = [[rng.uniform(*bounds) for bounds in op.domain] for _ in range(20)]
        if op.name == "take":
            samples = [[float(int(index)), *entries] for index, *entries in samples]
        elif len(op.domain) <= 3:
            samples += itertools.product(special, repeat=len(op.domain))
        assert compile_partials(op, len(op.domain)), f"ops.js has no line for {op.name}"
        cases.append((op, np.array(samples).tolist()))
    tab = browser.new_page()
    script = inline_modules(WEB_DIRECTORY / "computation.js", set())
    results = tab.evaluate(
        f"""(cases) => {{ {script}
        const evaluate = (name, program, x) => [+OPS[name](x), ...evaluatePartials(program, x)];
        return cases.map(([name, program, rows]) => rows.map((row) =>
          evaluate(name, program, row.split(" ").map(Number)).join(" ")).join(" "));
        }}""",
        [
            [op.name, compile_partials(op, len(op.domain)), list(map(format_for_javascript, rows))]
            for op, rows in cases
        ],
    )
    tab.close()
    for (op, rows), text in zip(cases, results):
        expected = np.array([[op.function(*x), *op.compute_partials(x)] for x in rows], float)
        actual = np.array(text.split(), float).reshape(expected.shape)
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-15, err_msg=op.name)


def format_for_javascript(numbers):
    return " ".join(map(repr, numbers)).replace("inf", "Infinity")


def test_descending_from_calls_to_a_scalar_and_back(transformer, open_page):
    loss = transformer.compute_loss(TOKENS)
    tab = open_page(explore_graph(loss).html)
    tab.click(".box:has-text('predict_next ×4')")
    tab.select_option("#breadcrumbs select", "3 of 4")
    tab.click(".box:has-text('attention_weights = softmax')")
    crumbs = tab.locator("#breadcrumbs .link").all_inner_texts()
    assert crumbs == ["TinyTransformer.compute_loss", "predict_next", "softmax"]
    assert tab.inner_text("#panel h3") == "attention_weights: 3 values"
    tab.click(".heat-map", position={"x": 2, "y": 2})
    assert tab.inner_text("#panel h2") == "attention_weights #1"
    assert tab.inner_text("#panel .source") == "return [x / total for x in exponentials]"
    assert tab.locator("#consumers .link:visible").count() == 4
    tab.click("#inputs .link:has-text('total')")
    assert tab.inner_text("#panel h2") == "total"
    for _ in range(5):
        tab.click("#back")
    assert tab.is_disabled("#back") and tab.locator("#breadcrumbs li").count() == 1
    assert all(weight.grad == 0 for row in transformer.weights["head"] for weight in row)


def test_navigation_by_keyboard_at_a_phones_width(transformer, open_page):
    tab = open_page(explore_graph(transformer.compute_loss(TOKENS)).html)
    tab.set_viewport_size({"width": 375, "height": 667})
    tab.keyboard.press("/")
    tab.keyboard.type("rmsn\n")
    assert tab.inner_text("#breadcrumbs li:last-child") == "rmsnorm"
    tab.focus(".heat-map")
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        tab.keyboard.press(key)
    assert tab.inner_text("#panel h2") == "x #3"
    for key in ("Escape", "Escape", "Tab", "Enter"):
        tab.keyboard.press(key)
    assert tab.inner_text("#panel h2") == "embedding"
    assert tab.evaluate("document.documentElement.scrollWidth") == 375


def test_an_edit_returns_pythons_values_and_gradients(transformer, open_page):
    loss = transformer.compute_loss(TOKENS)
    transformer.weights["head"][0][0].data += 1  # the page shows the data that was used
    tab = open_page(explore_graph(loss).html)
    transformer.weights["head"][0][0].data -= 1
    edit_leaf(tab, "transformer.weights['embedding'][3][0]", 9)
    transformer.weights["embedding"][3][0].data = 9.0
    expected = transformer.compute_loss(TOKENS)
    expected.backward()
    weight = transformer.weights["query"][1][2]
    actual = read_scalar(tab, "transformer.weights['query'][1][2]")
    assert actual == pytest.approx([weight.data, weight.grad], rel=1e-7)
    data = tab.evaluate("Array.from(explorer.program.computation.data)")
    # The intermediate numbers of softmax depend on a maximum that it read through .data.
    expected_data = [x.data for x in topological_order([expected]) if x.op]
    assert np.abs(np.subtract.outer(expected_data, data)).min(axis=1).max() < 1e-9
    tab.click("#notices .link")
    assert read_scalar(tab, "loss")[0] == pytest.approx(loss.data)


def test_an_edit_passes_through_layers_and_library_losses(open_page):
    net = nn.Sequential(nn.Linear(2, 6), nn.LayerNorm(6), nn.relu, nn.Linear(6, 3))
    loss = nn.cross_entropy(net([1.0, 2.0]), 1)
    tab = open_page(explore_graph(loss).html)
    edit_leaf(tab, "layers.0.weight[4][1]", -3)
    edit_leaf(tab, "layers.3.bias[0]", 2000)  # overflows unless softmax's shift follows it
    net[0].weight[4][1].data, net[3].bias[0].data = -3.0, 2000.0
    expected = nn.cross_entropy(net([1.0, 2.0]), 1)
    expected.backward()
    assert read_scalar(tab, "loss") == pytest.approx([expected.data, 1])
    assert read_scalar(tab, "layers.0.bias[2]")[1] == pytest.approx(net[0].bias.grad[2])


def branch_on_value(x):
    return x * 3 if abs(x * x - 1) < 4 else x


def branch_on_freed_value(x):
    return x * 3 if ((((x + 1) + 1) + 1) + 1) < 7 else x


def select_by_builtin_max(x):
    return max(x * 3, 9 - x * x)


def index_a_list(x):
    return [0, 0, 3, 4][x] * x


def branch_on_data(x):
    if x.data > 2.5:
        return x
    return x * 3


def multiply_by_data(x):
    factor = x.data + 1
    return x * factor


def multiply_by_detached(x):
    return x * (x.detach() + 1)


def read_number(x):
    return x.data


def read_through_a_function(x):
    return x * (read_number(x) + 1)


def select_under_a_data_condition(x):
    tripled = chosen = x * 3
    if tripled.data < 0:
        chosen = x
    return chosen * 1


def compute_logsumexp_by_hand(x):
    terms = [x * 3]
    largest = max(term.data for term in terms)
    return largest + sum((term - largest).exp() for term in terms).log()


def compare_by_function(x):
    return autograd.where(autograd.equal(x, 2), 3 * x, x)


def apply_custom_op(x):
    return Op("triple", lambda x: 3 * x, lambda x: 3.0)(x)


@pytest.mark.parametrize(
    ("function", "harmless_edit", "message"),
    [
        (branch_on_value, 1.5, "changes a branch that Python took at line"),
        (branch_on_freed_value, None, "may change a branch"),
        (select_by_builtin_max, 2.5, "changes a branch"),
        (index_a_list, None, "changes a branch"),
        (branch_on_data, None, ": if x.data > 2.5:"),
        (multiply_by_data, None, ": factor = x.data + 1"),
        (multiply_by_detached, None, "or detach()"),
        (read_through_a_function, None, ": return x.data"),
        (select_under_a_data_condition, None, ": if tripled.data < 0:"),
        (compute_logsumexp_by_hand, None, ": largest = max("),
        (compare_by_function, None, "changes a branch"),
        (apply_custom_op, None, "cannot compute the op triple"),
        (autograd.jit(lambda x: 3 * x), None, "cannot compute the op jit"),
    ],
)
def test_no_stale_number_is_shown(function, harmless_edit, message, open_page):
    x = Value(2.0)
    result = function(x) + 1
    tab = open_page(explore_graph(result).html)
    assert read_scalar(tab, "x") == [2, 3]
    if harmless_edit:
        edit_leaf(tab, "x", harmless_edit)
        assert read_scalar(tab, "result") == [3 * harmless_edit + 1, 1]
    edit_leaf(tab, "x", -3)
    assert message in tab.inner_text(".notice.warning")
    assert read_scalar(tab, "result") == [None, None] and read_scalar(tab, "x") == [-3, None]


def test_a_comparison_that_selected_the_result_is_followed(open_page):
    x = Value(2.0)
    result = max(x * 3, 9 - x * x)
    tab = open_page(explore_graph(result).html)
    edit_leaf(tab, "x", 0)
    assert read_scalar(tab, "result") == [None, None]


def test_comparisons_of_earlier_training_steps_do_not_block_an_edit(open_page):
    w = Value(3.0)
    for _ in range(3):
        loss = (((w - 1) * 2 + 1) * 1 + 0) ** 2
        if loss < 1e-9 or w > 10:
            break
        print(f"{loss.data:.3f}")
        w.data -= 0.5
    tab = open_page(explore_graph(loss).html)
    w = loss.data  # a later assignment does not affect the statements above
    edit_leaf(tab, "w", 1)
    assert read_scalar(tab, "loss") == [1, 1]


def test_a_nan_leads_to_its_op(open_page):
    x = Value(4.0)
    root = x.sqrt()
    tab = open_page(explore_graph(autograd.where(x > 9, (x - 9).log(), root) * 2).html)
    assert not tab.locator(".notice").count()  # the NaN is in the branch that was not taken
    edit_leaf(tab, "x", 0)
    assert "gradient stops being finite at sqrt(0)" in tab.inner_text(".notice.error")
    edit_leaf(tab, "x", -1)
    assert "sqrt(-1) gave nan" in tab.inner_text(".notice.error")
    tab.click(".notice.error .link")
    assert tab.inner_text("#panel h2") == "root"


def test_zero_times_infinity_is_pythons_gradient_or_unknown(open_page):
    x, masked = Value(0.0), Value(0.0)
    tab = open_page(explore_graph(x.sqrt() ** 2 + 0 * masked.sqrt()).html)
    assert math.isnan(read_scalar(tab, "x")[1]) and read_scalar(tab, "masked") == [0, 0]
    edit_leaf(tab, "masked", 4)
    assert "0 × inf" in tab.inner_text(".notice.warning") and read_scalar(tab, "x") == [0, None]
    edit_leaf(tab, "x", 4)
    assert read_scalar(tab, "x") == [4, 1]


def read_gradient_in_box(tab, name):
    box = tab.locator(".box", has=tab.get_by_text(name, exact=True))
    return next(iter(box.locator(".grad").all_text_contents()), None)


def test_replay_steps_forward_and_then_backward(example, open_page):
    tab, frames = open_page(replay(example[2]).html), []
    for _ in range(9):
        tab.keyboard.press("ArrowRight")
        gradient = read_gradient_in_box(tab, "a")
        frames.append((tab.inner_text("#phase"), tab.inner_text("#lines"), gradient))
    phases, lines, gradients = zip(*frames)
    assert phases == ("forward",) * 4 + ("backward",) * 5
    assert lines[0] == "(a * b) = 2 × (-3) = -6"
    assert f"a.grad += {SLOPE:.4g} × (-3) = {-3 * SLOPE:.4g}" in lines[-1]
    assert gradients == (None,) * 4 + ("0",) * 3 + (f"{4 * SLOPE:.4g}", f"{SLOPE:.4g}")
    tab.press("#slider", "ArrowLeft")
    tab.click("#previous")
    assert tab.inner_text("#position") == "8 / 10"
    tab.fill("#slider", "0")
    assert tab.locator(".box.pending").count() == 4


def test_replay_steps_through_layers_and_iterations(open_page):
    cell, h = nn.Linear(4, 4), [1.0] * 4
    for _ in range(6):
        h = cell(h).tanh()
    tab = open_page(replay(h[0]).html)
    tab.fill("#slider", "4")
    assert tab.inner_text("#heading") == "Compute h, 2 of 6 (4 ops)"
    tab.keyboard.press("End")
    h[0].backward()
    assert read_scalar(tab, "weight[2][1]")[1] == pytest.approx(cell.weight.grad[2, 1])


def test_pages_in_one_notebook_are_independent_and_names_stay_text(open_page):
    name = '</script></svg><img src=x onerror="throw 1">'
    pages = [replay(Value(data, name=name) * 2)._repr_html_() for data in (1.0, 5.0)]
    tab = open_page("".join(pages), "iframe")
    first, second = (tab.frame_locator("iframe").nth(index) for index in range(2))
    second.locator("#next").click()
    assert first.locator("#lines").inner_text() == f"{name} = 1"
    assert second.locator("#lines").inner_text().endswith("5 × 2 = 10")


def test_a_page_holds_no_absolute_path(transformer, decode_payload):
    page = explore_graph(transformer.compute_loss(TOKENS))
    payload = decode_payload(page)
    assert "explore.py" in {site["file"] for site in payload["sites"]}
    assert str(Path(__file__).parents[2]) not in page.html + repr(payload)


def test_a_weight_and_a_matrix_are_results_too(decode_payload):
    layer = nn.Conv2d(1, 2, 3)
    for result in nn.Linear(1, 1).weight[0][0], layer(np.ones((1, 4, 4))):
        payload = decode_payload(explore_graph(result))
        assert payload["data"][payload["results"]].tolist() == np.ravel(result.data).tolist()


def test_open_selects_the_first_view(transformer, decode_payload):
    loss = transformer.compute_loss(TOKENS)
    payload = decode_payload(explore_graph(loss, open="rmsnorm"))
    assert payload["steps"][payload["initialStep"]]["title"] == "rmsnorm"
    weight = transformer.weights["head"][1][1]
    payload = decode_payload(explore_graph(loss, open=weight))
    assert payload["data"][payload["initialNode"]] == weight.data
    with pytest.raises(ValueError, match="not computed from"):
        explore_graph(loss, open=Value(1.0))


def test_an_oversized_graph_is_rejected_before_its_weights_become_objects():
    layer = nn.Linear(1000, 600)
    with pytest.raises(ValueError, match="500,000 Values.*loss of one example"):
        explore_graph(layer(np.ones(1000)))
    assert not layer.weight._values


def test_save_and_show(example, tmp_path, monkeypatch):
    page, urls = explore_graph(example[2]), []
    page.save(tmp_path / "y.html")
    assert (tmp_path / "y.html").read_text(encoding="utf-8") == page.html
    with pytest.raises(ValueError, match=r"\.html"):
        page.save(tmp_path / "y.png")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(webbrowser, "open", lambda url: not urls.append(url))
    page.show()
    assert Path(url2pathname(urls[0].removeprefix("file:"))).read_text("utf-8") == page.html
