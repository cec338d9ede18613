"""Any text used as a name comes out as written, and every public name explains itself."""

import inspect
import re
import unicodedata

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import autograd
import gnn
import nn
from autograd import Op, Value, Vector, draw, explore_graph
from autograd.extend import call_in_scope

SPECIAL_STRINGS = [
    "a\\",
    "<a> <b>",
    "user:7",
    "{x|y}",
    "权重",
    "</svg><script>",
    "\\N",
    "&lt;",
    "]]>",
    '"',
]
FRAGMENTS = st.sampled_from(
    [*SPECIAL_STRINGS, "<!--", "$steps", "  ", "\n", "\0", "\ud800", "\uffff"]
)
NAMES = st.lists(FRAGMENTS | st.text(max_size=4), max_size=5).map("".join)
BIDI_OVERRIDES = {"LRE", "RLE", "PDF", "LRO", "RLO", "LRI", "RLI", "FSI", "PDI"}
SVG_TAGS = {"svg", "g", "title", "polygon", "polyline", "path", "ellipse", "text", "a"}


def get_expected_text(name):
    def is_control(character):
        return (
            unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
            or unicodedata.bidirectional(character) in BIDI_OVERRIDES
            or character in "\ufffe\uffff"
        )

    return "".join("�" if is_control(character) else character for character in name)


def count_occurrences(name, parsed):
    return parsed.texts.count(get_expected_text(name).replace("\xa0", " "))


@settings(max_examples=6)
@given(NAMES.filter(lambda name: len(name) <= 48))
@example("".join(SPECIAL_STRINGS[:5]))
@example("".join(SPECIAL_STRINGS[5:]) + "\\")
@example("\nafter an empty line")
@example("")
def test_names_of_values_ops_and_layers(parse_drawing, decode_payload, name):
    op = Op(name, lambda x: x, lambda x: 1.0)
    y = call_in_scope(name, "Layer", lambda x: op(x) + 1, Value(1.0, name=name))
    parsed = parse_drawing(draw(y))
    assert parsed.tags <= SVG_TAGS
    assert count_occurrences(name, parsed) >= 3 or not name.strip()
    titles = [box["title"] for box in decode_payload(explore_graph(y))["views"][0]["boxes"]]
    assert titles[0] == get_expected_text(name)


@settings(max_examples=4)
@given(NAMES.filter(lambda name: len(name) <= 24 and name.strip()))
@example("a\\<a> <b>user:7{x|y}权重")
@example("</svg><script>\\N&lt;\\")
def test_names_of_nodes_and_classes(parse_drawing, name):
    graph = gnn.Graph.from_arrays([[1.0], [2.0]], [[0], [1]], directed=False, ids=[name, (1, 2)])
    parsed = parse_drawing(gnn.draw(graph, {name: name}))
    assert parsed.tags <= SVG_TAGS and count_occurrences(name, parsed) >= 2
    result = gnn.influence(gnn.MessagePassing(), graph, name, compiled=False)
    assert count_occurrences(name, parse_drawing(result.draw())) >= 1


def test_notebook_reprs_show_the_numbers_and_escape_names():
    name = "<img src=x>"
    x = Value(3.0, name=name)
    y = x * 2 if x < 5 else x
    (y + (vector := Vector([0.25, -8.0]))[1] * 7).backward()
    assert "3 × 2" in y._repr_html_() and "y = x * 2 if x &lt; 5 else x" in y._repr_html_()
    assert re.findall(r">(-?[\d.]+)</td>", vector._repr_html_()) == ["0.25", "-8", "0", "7"]
    model = nn.Sequential(nn.Linear(20, 30))
    model[0].weight.data, model[0].bias.data = 0.5, -0.5
    assert (
        "<td>layers.0</td><td>Linear(20 → 30)</td><td>630</td><td>0.5</td>" in model._repr_html_()
    )
    assert model[0].weight._repr_html_().count(">0.5</td>") == 12 * 12
    graph = gnn.Graph.from_arrays([[1.0]], [], directed=False, ids=[name])
    for markup in x._repr_html_(), graph._repr_html_():
        assert "&lt;img src=x&gt;" in markup and name not in markup
    assert gnn.Graph.from_arrays(np.ones((99, 1)), [], directed=False)._repr_html_() is None


def test_a_very_long_name_is_truncated(parse_drawing):
    name = "start" + "&" * 100_000 + "end"
    (shown,) = [
        x for x in parse_drawing(draw(Value(1.0, name=name))).texts if x.startswith("start")
    ]
    assert len(shown) == 48 and shown.endswith("&end") and "…" in shown


@pytest.mark.parametrize("package", [autograd, nn, gnn], ids=lambda package: package.__name__)
def test_every_public_name_has_a_docstring_with_an_example(package):
    members = {name: getattr(package, name) for name in package.__all__}
    undocumented = [
        name
        for name, member in members.items()
        if (inspect.isfunction(member) or inspect.isclass(member) or isinstance(member, Op))
        and not (">>>" in (member.__doc__ or "") and (member is Op or member.__doc__ != Op.__doc__))
    ]
    assert not undocumented, ", ".join(undocumented)
