"""An SVG parser for drawings, and the graphs that several tests draw."""

import base64
import json
import os
import re
import shutil
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest

import nn
from autograd import Value
from demos.explore import TinyTransformer

SVG = "{http://www.w3.org/2000/svg}"


class ParsedDrawing:
    """The text in each box of an SVG, and its arrows."""

    def __init__(self, drawing):
        root = ElementTree.fromstring(drawing.svg)
        self.tags = {element.tag.removeprefix(SVG) for element in root.iter()}
        self.texts = self._get_texts(root)
        self.boxes, self.fills, self.arrows = {}, {}, []
        for group in root.iter(SVG + "g"):
            if group.get("class") == "node":
                name = group.find(SVG + "title").text
                self.boxes[name], self.fills[name] = self._get_texts(group), group[1].get("fill")
            elif group.get("class") == "edge":
                ends = [end.split(":")[0] for end in group.find(SVG + "title").text.split("->")]
                self.arrows.append(
                    (*ends, self._get_texts(group), next(group.iter(SVG + "path")).attrib)
                )

    @staticmethod
    def _get_texts(element):
        # Graphviz keeps a run of spaces by making some of them unbreakable.
        texts = [(x.text or "").replace("\xa0", " ") for x in element.iter(SVG + "text")]
        return [text for text in texts if text.strip()]

    def find_box(self, text):
        (name,) = [name for name, texts in self.boxes.items() if text in texts]
        return name

    def get_field(self, text, field):
        texts = self.boxes[self.find_box(text)]
        return texts[texts.index(field) + 1]


@pytest.fixture(scope="session")
def parse_drawing():
    return ParsedDrawing


@pytest.fixture
def example():
    a, b = Value(2.0, name="a"), Value(-3.0, name="b")
    y = (a * b + a**2).tanh()
    return a, b, y


@pytest.fixture
def surface_network():
    return nn.MLP(2, [50, 100, 50, 25, 1], [nn.sigmoid, nn.relu, nn.sigmoid, nn.relu])


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (path := shutil.which("chromium")) is None:
        pytest.skip("there is no chromium on the PATH")
    with playwright.sync_playwright() as driver:
        as_root = os.name == "posix" and os.geteuid() == 0  # where its sandbox cannot start
        yield driver.chromium.launch(executable_path=path, chromium_sandbox=not as_root)


@pytest.fixture(scope="session")
def browser_context(browser):
    return browser.new_context(offline=True)


@pytest.fixture
def open_page(browser_context, tmp_path):
    """Open HTML from a file. It must log no error and request nothing else."""
    tab, requests, errors = browser_context.new_page(), [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("pageerror", lambda error: errors.append(error.stack))
    tab.on("console", lambda message: errors.append(message.text))
    file = tmp_path / "page.html"

    def open_html(html, ready_selector=".box, .card, .heat-map"):
        file.write_text(html, encoding="utf-8")
        tab.goto(file.as_uri())
        tab.wait_for_selector(ready_selector, state="attached")
        return tab

    yield open_html
    tab.close()
    assert errors == []
    assert {url for url in requests if not url.startswith("data:")} == {file.as_uri()}


@pytest.fixture(scope="session")
def decode_payload():
    def decode(page):
        (encoded,) = re.findall(r'<script id="payload"[^>]*>([^<]*)</script>', page.html)
        return json.loads(zlib.decompress(base64.b64decode(encoded)), object_hook=decode_array)

    def decode_array(item):
        return (
            np.frombuffer(base64.b64decode(item["base64"]), item["dtype"])
            if "dtype" in item
            else item
        )

    return decode


@pytest.fixture
def transformer():
    return TinyTransformer()
