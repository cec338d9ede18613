"""`Page`: one HTML file that holds its styles, its scripts and its data."""

from __future__ import annotations

import base64
import html
import json
import os
import re
import tempfile
import webbrowser
import zlib
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

WEB_DIRECTORY = Path(__file__).parent / "web"
IMPORT_STATEMENT = re.compile(r'^import \{[^}]*\} from "([^"]+)";\n', re.MULTILINE)
DOCUMENT = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>
{style}</style>
</head>
<body>
{body}<script id="payload" type="text/plain">{payload}</script>
<script type="module">
{script}</script>
</body>
</html>
"""


class Page(ABC):
    """A page that needs no server and no network. Notebooks show it inline."""

    height = 620  # pixels, in a notebook

    @property
    @abstractmethod
    def html(self) -> str:
        """The whole document."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to `path`, which ends in .html."""
        file = Path(path).expanduser()
        if file.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"path must end in .html, got {file.name!r}")
        content = self.html  # an error here must not truncate an existing file
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content, encoding="utf-8")

    def show(self) -> None:
        """Write the page to a temporary file, and open that in the default browser."""
        file = Path(tempfile.mkdtemp(prefix="glassgrad-")) / "page.html"
        self.save(file)
        if not webbrowser.open(file.as_uri()):
            print(f"No browser was found. Open {file}")

    def _repr_html_(self) -> str:
        # The sandbox isolates the page's ids, styles and keys from the notebook and other pages.
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts" '
            f'title="{type(self).__name__}" '
            f'style="width: 100%; height: {self.height}px; border: 1px solid #cbd2d9"></iframe>'
        )


def render_document(title: str, script: Path, payload: dict[str, Any]) -> str:
    """Return a document of `script`, the .html and .css files beside it, and `payload`."""
    stylesheets = WEB_DIRECTORY / "page.css", script.with_suffix(".css")
    return DOCUMENT.format(
        title=html.escape(title),
        style="".join(file.read_text("utf-8") for file in stylesheets),
        body=script.with_suffix(".html").read_text("utf-8"),
        payload=encode_payload(payload),
        script=inline_modules(script, set()),
    )


def inline_modules(script: Path, included: set[Path]) -> str:
    """Return an ES module with each import replaced by its source. All share one scope."""
    if (script := script.resolve()) in included:
        return ""
    included.add(script)
    source = re.sub(r"(?m)^export ", "", script.read_text("utf-8"))
    return IMPORT_STATEMENT.sub(lambda x: inline_modules(script.parent / x[1], included), source)


def encode_payload(payload: dict[str, Any]) -> str:
    """Encode JSON and NumPy arrays as compressed base64, in which no user's text can be markup."""

    def encode_array(array: Any) -> dict[str, str]:
        content = array.astype(array.dtype.newbyteorder("<")).tobytes()
        return {"dtype": array.dtype.name, "base64": base64.b64encode(content).decode()}

    text = json.dumps(payload, default=encode_array, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(zlib.compress(text.encode(), level=3)).decode()
