"""Where a function's source is found, and what happens without it."""

import importlib.util
import subprocess
import sys
import traceback

import nbclient
import nbformat
import pytest

from autograd import TraceError, Value, jit
from autograd.compiler.frontend.rewriter import functions

ABSOLUTE = "def absolute(x):\n    return x if x > 0 else -x\n"


def load_module(path, text):
    path.write_text(text, encoding="utf-8")
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(specification)
    exec(compile(text, str(path), "exec"), vars(module))
    return module


def test_lambdas_on_one_line_are_told_apart():
    first, second = lambda x: 1 if x else 2, lambda x: (lambda y: 3 if y else 4)(x)
    assert [jit(first)(1.0), jit(second)(1.0), jit(second)(0.0)] == [1, 3, 4]


def test_a_decorator_and_the_function_under_it_are_both_rewritten():
    def clip_result(function):
        return lambda x, **options: min(function(x, **options), 5)

    @jit
    @clip_result
    def scale(x, factor=2, *, offset=1):
        return x * factor + offset if x > 0 else 0

    assert [scale(-1.0), scale(1.0), scale(1.0, offset=0.5), scale(9.0)] == [0, 3, 2.5, 5]


def test_a_traceback_shows_the_users_lines(tmp_path):
    text = "def inner(x):\n    if x > 0:\n        x = 1\n    return undefined\n"
    module = load_module(tmp_path / "model.py", text + "outer = lambda x: [inner(x)][0]\n")
    with pytest.raises(NameError) as caught:
        jit(module.outer)(1.0)
    frames = [x for x in traceback.extract_tb(caught.tb) if x.filename == module.__file__]
    assert [(x.name, x.lineno) for x in frames] == [("<lambda>", 5), ("inner", 4)]


def test_a_file_edited_after_it_was_loaded_is_not_used(tmp_path):
    module = load_module(path := tmp_path / "edited.py", ABSOLUTE)
    path.write_text(ABSOLUTE.replace("-x", "+0"), encoding="utf-8")
    with pytest.raises(TraceError, match="source of absolute was not found"):
        jit(module.absolute)(-1.0)


def test_a_function_without_source_is_traced_as_it_is():
    exec(ABSOLUTE + "double = lambda x: abs(2 * x)", namespace := {})
    assert jit(namespace["double"])(-1.0) == 2
    with pytest.raises(TraceError, match="(?s)where.*source of absolute was not found"):
        jit(namespace["absolute"])(-1.0)


def test_a_function_without_source_sees_floats_and_current_gradients():
    namespace = {"w": (weight := Value(1.0))}
    function = jit(eval("lambda x: x * w.grad if isinstance(x, float) else x", namespace))
    for gradient in 2.0, 3.0:
        weight.grad = gradient
        assert function(1.0) == gradient


def test_the_source_of_plain_arithmetic_is_not_read(monkeypatch):
    monkeypatch.setattr(functions, "load_source", None)
    assert jit(lambda x, y: x * y - 1)(2.0, 3.0) == 5


def test_a_notebook_cell_compiles():
    cells = ["import math\nfrom autograd import jit\nf = lambda x: math.exp(x) if x < 0 else x"]
    cells += ["%time print(jit(f).map([0.0, 2.0]))"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook)
    assert notebook.cells[1].outputs[0].text.startswith("[0. 2.]")


@pytest.mark.skipif(sys.version_info < (3, 13), reason="older REPLs discard their input")
def test_the_repl_compiles():
    lines = f"from autograd import jit\n{ABSOLUTE}\nprint(jit(absolute)(-3.0))\n"
    session = subprocess.run([sys.executable, "-i"], input=lines, text=True, capture_output=True)
    assert session.stdout.strip() == "3.0", session.stderr
