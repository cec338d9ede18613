"""The less obvious ways in which a function reaches a setting, and what must not count as one."""

import os
import sys
import types

import pytest

from autograd import jit
from autograd.extend import Guard

DETECTED = {
    "inherited": ("class A: k = 1\nclass B(A): pass\nb = B()\nf = lambda x: x * b.k", "b.k = 2"),
    "subclass": ("class A: k = 1\nclass B(A): pass\nf = lambda x: x * B.k", "B.k = 2"),
    "inherited slot": (
        "class A: __slots__ = 'k',\nclass B(A): pass\nb = B(); b.k = 1\nf = lambda x: x * b.k",
        "b.k = 2",
    ),
    "operator": (
        "class A:\n def __mul__(self, x): return self.k * x\na = A(); a.k = 1\nf = lambda x: a * x",
        "a.k = 2",
    ),
    "a list's method": (
        "class A(list):\n def run(self, x): return k * x\na, k = A(), 1\nf = lambda x: a.run(x)",
        "k = 2",
    ),
    "getattr": ("class A: k = 1\nf = lambda x: x * getattr(A, 'k')", "A.k = 2"),
    "a function's attribute": ("f = lambda x: x * f.k\nf.k = 1", "f.k = 2"),
    "reloaded code": ("f = lambda x: x", "f.__code__ = (lambda x: 2 * x).__code__"),
    "import inside": ("k = 1\ndef f(x):\n from wave import k as j\n return j * x", "k = 2"),
    "object array": (
        "import numpy\na = numpy.array([{'k': 1}])\nf = lambda x: x * a[0]['k']",
        "a[0]['k'] = 2",
    ),
    "a library's object": (
        "import threading\na = threading.local(); a.k = 1\nf = lambda x: x * a.k",
        "a.k = 2",
    ),
    "context variable": (
        "import contextvars\nk = contextvars.ContextVar('k')\nf = lambda x: x * k.get(1)",
        "k.set(2)",
    ),
    "polynomial": ("import numpy\np = numpy.poly1d([1])\nf = lambda x: x * p(0)", "p[0] = 2"),
    "an Op's function": (
        "from autograd import Op\nk = 1\ng = Op('g', lambda x: k * x, abs)\nf = lambda x: g(x)",
        "k = 2",
    ),
    "slopes": (
        "from autograd import Op, grad\nk = 1\nf = grad(Op('f', abs, lambda x: k * x))",
        "k = 2",
    ),
}
IGNORED = {
    "a global named as an attribute": ("class A: y = 1\ny = 1\nf = lambda x: x * A.y", "y = 2"),
    "a method beside slots": (
        "class A:\n __slots__ = ()\n def run(self, x): return x\na = A()\nf = lambda x: a.run(x)",
        "",
    ),
    "a model's own optimiser": (
        "import nn\nf = nn.Linear(1, 1)\nf.optimizer = nn.Adam(f.parameters())",
        "f([1])[0].backward(); f.optimizer.step()",
    ),
}


@pytest.fixture
def namespace(monkeypatch):
    """The globals of a user's module, which has the name of one of the standard library."""
    module = types.ModuleType("wave")
    module.__file__ = "/project/wave.py"
    monkeypatch.setitem(sys.modules, "wave", module)
    return vars(module)


@pytest.mark.parametrize("name", DETECTED)
def test_a_change_is_detected(name, namespace):
    source, edit = DETECTED[name]
    exec(source, namespace)
    f = jit(namespace["f"])
    assert f(3.0) == 3
    exec(edit, namespace)
    assert f(3.0) == 6


@pytest.mark.parametrize("name", IGNORED)
def test_an_ordinary_loop_traces_nothing_again(name, namespace):
    source, edit = IGNORED[name]
    exec(source, namespace)
    guard = Guard(namespace["f"])
    exec(edit, namespace)
    assert not guard.is_stale()


def test_a_changed_file_or_environment_variable_is_detected(tmp_path, monkeypatch):
    path = tmp_path / "factor.txt"
    functions = [
        jit(lambda x: x * float(path.read_text("ascii"))),
        jit(lambda x: x * float(os.environ["FACTOR"])),
        jit(lambda x: x * float(os.getenv("FACTOR"))),
    ]
    for factor in (2, 3):
        path.write_text(str(factor), "ascii")
        monkeypatch.setenv("FACTOR", str(factor))
        assert [function(1.0) for function in functions] == [factor] * 3
