"""The manual's examples run and give the answers shown, and its links lead somewhere."""

import doctest
import re
from pathlib import Path

import pytest

from docs import generate_api

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.name


@pytest.mark.parametrize(
    "page", [x for x in PAGES if EXAMPLE.search(x.read_text("utf-8"))], ids=name_of
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    names, text = {"__name__": "manual"}, page.read_text("utf-8")
    for example in EXAMPLE.finditer(text):
        line = text.count("\n", 0, example.start(2))
        if example[1] == "python":
            exec(compile("\n" * line + example[2], page, "exec"), names)
        else:
            test = doctest.DocTestParser().get_doctest(example[2], {}, page.name, str(page), line)
            test.globs = names
            assert runner.run(test, clear_globs=False).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", EXAMPLE.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    page = generate_api.PAGE.read_text("utf-8")
    assert page == generate_api.format_reference(), "run python -m docs.generate_api"
