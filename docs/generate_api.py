"""Write docs/api.md from the docstrings of the public names: `python -m docs.generate_api`."""

import importlib
import inspect
import re
from functools import cached_property
from pathlib import Path

from autograd.core.ops import BuiltinOp, zero_partials

PACKAGES = ["autograd", "autograd.testing", "nn", "gnn", "gnn.testing"]
PAGE = Path(__file__).with_name("api.md")
HEADER = """# API reference

Generated from the docstrings by `python -m docs.generate_api`. `help(name)` adds an example."""
EXAMPLE = re.compile(r"^>>> .*?(\n\n|\Z)", re.MULTILINE | re.DOTALL)
COLUMNS = re.compile(r"^(\w*  +\S.*\n?)+", re.MULTILINE)  # a table of parameters
INTERNAL_METHODS = {"from_node", "from_numbers", "apply_elementwise", "compute_partials"}


def format_parameter(parameter):
    text = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
    if parameter.default is parameter.empty:
        return text
    default = "…" if type(parameter.default) is object else repr(parameter.default)
    return f"{text}={getattr(parameter.default, '__name__', default)}"


def format_signature(name, item):
    if isinstance(item, property | cached_property) or (
        inspect.isclass(item) and issubclass(item, Exception)
    ):
        return name
    if isinstance(item, BuiltinOp) and item.slopes is zero_partials:
        return f"{name}({'x' if len(item.domain) == 1 else 'a, b'})"
    signature = inspect.signature(item.slopes if isinstance(item, BuiltinOp) else item)
    parameters = [x for x in signature.parameters.values() if x.name not in ("self", "cls")]
    texts = list(map(format_parameter, parameters))
    kinds = [parameter.kind for parameter in parameters]
    if inspect.Parameter.KEYWORD_ONLY in kinds and inspect.Parameter.VAR_POSITIONAL not in kinds:
        texts.insert(kinds.index(inspect.Parameter.KEYWORD_ONLY), "*")
    return f"{name}({', '.join(texts)})"


def get_description(item):
    text = EXAMPLE.sub("", inspect.cleandoc(item.__doc__ or "")).strip()
    return COLUMNS.sub(lambda table: f"```text\n{table[0].rstrip()}\n```\n", text).strip()


def format_members(cls):
    """A list item for each documented public method or property that `cls` itself defines."""
    members = {name: getattr(x, "__func__", x) for name, x in vars(cls).items() if name[0] != "_"}
    return "\n".join(
        f"- `.{format_signature(name, member)}`: {' '.join(get_description(member).split())}"
        for name, member in members.items()
        if isinstance(member, property | cached_property) or inspect.isfunction(member)
        if name not in INTERNAL_METHODS and get_description(member)
    )


def format_reference():
    blocks = [HEADER]
    for package in map(importlib.import_module, PACKAGES):
        blocks.append(f"## {package.__name__}")
        for name in sorted(package.__all__, key=lambda name: (name.lower(), name)):
            item = getattr(package, name)
            blocks += [f"### {name}", f"`{format_signature(name, item)}`", get_description(item)]
            blocks.append(format_members(item) if inspect.isclass(item) else "")
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(format_reference(), encoding="utf-8", newline="\n")
