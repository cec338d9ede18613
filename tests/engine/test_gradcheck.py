"""The gradient checker: no false positive at ill-conditioned points, and no false negative."""

import math
import subprocess
import sys

import pytest
from hypothesis import Phase, find, given, settings

import autograd
import nn
from autograd import Op, Value, relu, where
from autograd.testing import check_gradients, expressions, gradcheck

ILL_CONDITIONED = {
    "kink": (relu, [0.0]),
    "beside a kink": (relu, [1e-7]),
    "kinks that cancel": (lambda x: relu(x) - relu(-x), [0.0]),
    "three-way tie": (autograd.maximum, [4.0, 4.0, 4.0]),
    "cone": (lambda v: autograd.norm(v), [[0.0, 0.0]]),
    "jump": (lambda x: autograd.floor(x) + x, [2.0]),
    "edge of the domain": (lambda x: x**1.1 - x, [0.0]),
    "vertical tangent": (autograd.sqrt, [0.0]),
    "slow vertical tangent": (lambda x: x**0.99, [0.0]),
    "nearly vertical tangent": (lambda x: (x + 1e-13).sqrt(), [0.0]),
    "jump on both sides": (lambda x: autograd.sign(x) + x, [0.0]),
    "branches that meet": (lambda x: x * x if x < 1 else 3 * x - 2, [1.0]),
    "tiny input": (autograd.log, [1e-30]),
    "huge input": (autograd.sin, [1e6]),
    "steps of whole periods": (autograd.sin, [8000 * math.pi]),
    "huge output": (autograd.exp, [500.0]),
    "high frequency": (lambda x: (1e5 * x).sin(), [0.3]),
    "cancellation": (lambda x: (x + 1e9) - 1e9, [0.3]),
    "flat": (autograd.tanh, [25.0]),
    "a class among the arguments": (nn.cross_entropy, [[0.1, 0.5], 1]),
    "dropout": (nn.Dropout(0.5), [[1.0, 2.0, 3.0, 4.0]]),
}


@pytest.mark.parametrize("case", ILL_CONDITIONED)
def test_correct_gradients_pass_at_ill_conditioned_points(case):
    gradcheck(*ILL_CONDITIONED[case])


def test_a_kink_passes_compiled_and_at_higher_orders(run):
    gradcheck(run(lambda x: relu(x) * x.cos()), [0.0], order=2)


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("x", [1e-9, 0.5, 1e4])
def test_a_relative_error_of_1e_3_fails_at_any_scale(run, scale, x):
    square = Op("square", lambda x: scale * x * x, lambda x: 2.002 * scale * x)
    with pytest.raises(AssertionError, match=r"\(0\.1%\)"):
        gradcheck(run(square), [x])


@pytest.mark.parametrize("slope", [1.01, -0.01, math.nan, math.inf])
def test_a_slope_outside_the_subdifferential_fails(slope):
    ramp = Op("ramp", lambda x: max(x, 0.0), lambda x: slope)
    with pytest.raises(AssertionError, match="0 on the left and 1 on the right"):
        gradcheck(ramp, [0.0])


@pytest.mark.parametrize("slope", [-5.0, 0.0, 5.0, -math.inf])
@pytest.mark.parametrize(
    ("function", "x"), [(math.sqrt, 0.0), (math.cbrt, 0.0), (math.asin, 1.0), (math.asin, -1.0)]
)
def test_a_wrong_slope_at_a_vertical_tangent_fails(function, x, slope):
    gradcheck(Op("steep", function, lambda x: math.inf), [x])
    with pytest.raises(AssertionError, match="vertical tangent. The op 'steep'"):
        gradcheck(Op("steep", function, lambda x: slope), [x])


def test_a_jump_is_judged_on_its_continuous_side():
    with pytest.raises(AssertionError, match="'sawtooth'"):
        gradcheck(Op("sawtooth", lambda x: x % 1, lambda x: -5.0), [2.0])


def test_an_indeterminate_product_is_explained():
    with pytest.raises(AssertionError, match="gives nan.*infinite slope"):
        gradcheck(lambda x: x.sqrt() ** 2, [0.0])


def test_arguments_may_be_dicts_and_matrices():
    double = Op("double", lambda x: 2 * x, lambda x: 3.0)
    arguments = [{"w": [[1.0, 2.0], [3.0, 4.0]], "b": 0.5}, [1.0, -1.0]]
    gradcheck(lambda p, x: {"y": (p["w"] @ x + p["b"]).tanh()}, arguments, order=2)
    with pytest.raises(AssertionError, match=r"by p\['w'\]\[1\]\[0\]"):
        gradcheck(lambda p, x: double(p["w"][1, 0]), arguments)


def test_a_kink_elsewhere_in_the_graph_hides_no_error():
    double = Op("double", lambda x: 2 * x, lambda x: 2.002)
    with pytest.raises(AssertionError, match="'double'"):
        gradcheck(lambda x, y: relu(x) + double(y), [0.0, 1.0])


def test_the_message_names_the_input_both_slopes_the_error_and_the_op():
    product = Op("product", lambda a, b: a * b, lambda a, b: (b, a + 1))
    with pytest.raises(AssertionError) as caught:
        gradcheck(lambda gain, v: [gain, product(v[0], v[1]) + gain], [1.0, [4.0, 3.0]])
    for part in ("output 1 by v[1]", "gives 5", "give 4", "error of 1 (25%)", "'product'"):
        assert part in str(caught.value)


def test_a_cut_graph_is_explained():
    with pytest.raises(AssertionError, match=r"\.data or detach"):
        gradcheck(lambda x: x * x.data, [2.0])


def test_a_rule_can_be_right_at_the_first_order_only():
    square = Op("square", lambda x: x * x, lambda x: 2 * getattr(x, "data", x))
    gradcheck(square, [3.0])
    with pytest.raises(AssertionError, match="order-2"):
        gradcheck(square, [3.0], order=2)


def test_weights_are_checked_in_place_and_left_as_they_were():
    biased_sine = Op("biased_sine", math.sin, lambda x: 1.001 * autograd.cos(x))
    net, outside = nn.MLP(2, [3, 1], nn.tanh), Value(2.0)
    net.parameters().grad, before = 7.0, net.parameters().data
    gradcheck(lambda weights: outside * net([0.3, 0.4]), [net.parameters()])
    with pytest.raises(AssertionError, match=r"by layers\.0\.weight\[0\]\[0\]"):
        gradcheck(lambda weights: biased_sine(net([0.3, 0.4])), [net.parameters()])
    assert (net.parameters().data == before).all()
    assert (net.parameters().grad == 7).all()
    assert outside.grad == 0


def test_no_grad_does_not_disable_the_check():
    with autograd.no_grad():
        gradcheck(autograd.exp, [1.0])


def test_nothing_passes_unchecked():
    with pytest.raises(AssertionError, match="gives .nan."):
        gradcheck(autograd.log, [-1.0])
    with pytest.raises(AssertionError, match="not finite at any point"):
        check_gradients(autograd.log, [(-2, -1)], examples=10)
    with pytest.raises(TypeError, match="args lists"):
        gradcheck(autograd.log, [])
    with pytest.raises(ValueError, match="one finite range"):
        check_gradients(autograd.log, (1, 2))


def test_the_search_finds_a_wrong_region_and_shrinks_to_a_minimal_point():
    def compute_one_sided_slope(x):
        return where(x > 1, 1.0, x)

    huber = Op(
        "huber", lambda x: abs(x) - 0.5 if abs(x) > 1 else x * x / 2, compute_one_sided_slope
    )
    check_gradients(huber, [(-1, 50)], examples=30)
    with pytest.raises(AssertionError, match=r"by x is wrong at \(-2, 0\)"):
        check_gradients(lambda x, y: huber(x) + y, [(-50, 50), (-50, 50)])


@settings(max_examples=40)
@given(expressions())
def test_expressions_are_finite_on_their_whole_domain(f):
    for corner in (-3.0, 0.0, 3.0):
        assert math.isfinite(f(*[corner] * len(f.args)).data)


def test_expressions_share_nodes():
    def uses_an_inner_node_twice(f):
        used = [x for _, operands in f.steps for x in operands if isinstance(x, int)]
        return any(used.count(node) > 1 for node in used if node >= len(f.args))

    find(expressions(), uses_an_inner_node_twice, settings=settings(phases=[Phase.generate]))


def test_gradcheck_needs_no_hypothesis(pytestconfig):
    code = (
        "import sys; sys.modules['hypothesis'] = None\n"
        "from autograd.testing import gradcheck\n"
        "gradcheck(lambda x: x * x, [1.0])"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=pytestconfig.rootpath)
