"""MkDocs hooks. They fill in the reference, and add the source files that pages link to."""

import contextlib
import importlib
import inspect
import io
import os
import re
import textwrap
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

from edgewise import cli
from edgewise.ops._message import shorthands

ROOT = Path(__file__).parents[1]
HEADERS = ROOT / "include" / "edgewise"
_OUTSIDE = re.compile(r"\]\(\.\./(?!\.)([\w./-]+)\)")
_COMMENT = re.compile(r"^/\*(.*?)\*/\n", re.MULTILINE | re.DOTALL)
_PLUMBING = re.compile(
    r'^(#(include|ifndef|endif|ifdef __cplusplus|define \w+_H$).*|extern "C" \{|\}$)\n?',
    re.MULTILINE,
)


def entry(module: str, name: str) -> str:
    found = getattr(importlib.import_module(module), name)
    if inspect.ismodule(found):
        return ""
    if name in shorthands():  # which are made at run time, where mkdocstrings does not look
        signature = ", ".join(inspect.signature(found).parameters)
        return f"## `{module}.{name}({signature})`\n\n```text\n{inspect.getdoc(found)}\n```\n"
    # A layer inherits mostly from torch.nn.Module, which has a manual of its own.
    return f"::: {module}.{name}\n    options: {{inherited_members: {module != 'edgewise.nn'}}}\n"


def python_page(modules: str) -> str:
    return "\n".join(
        entry(module, name)
        for module in modules.split()
        for name in importlib.import_module(module).__all__
    )


def header_section(header: Path) -> str:
    """Each comment at the margin is prose, and what follows it is code."""
    parts = [f"## {header.name}"]
    for at, part in enumerate(_COMMENT.split(header.read_text())):
        if at % 2:
            parts.append(textwrap.dedent(re.sub(r"\n \*", "\n", part)).strip())
        elif (
            code := _PLUMBING.sub("", re.sub(r" ?/\* NOLINT.*", "", part))
            .replace("EW_API ", "")
            .strip()
        ):
            parts.append(f"```c\n{code}\n```")
    return "\n\n".join(parts)


def help_of(*command: str) -> str:
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.suppress(SystemExit):
        cli.main([*command, "--help"])
    return printed.getvalue()


def commands_page() -> str:
    os.environ["COLUMNS"] = "90"
    names = re.findall(r"^    (\w+)\s", help_of(), re.MULTILINE)
    return "\n".join(f"## edgewise {name}\n\n```text\n{help_of(name)}```\n" for name in names)


def on_files(files: Any, config: Any) -> Any:
    pages = (ROOT / "docs").glob("*.md")
    for name in {name for page in pages for name in _OUTSIDE.findall(page.read_text())}:
        path = ROOT / name
        kind = {".h": "c", ".cl": "c"}.get(path.suffix, path.suffix[1:])
        text = f"# {name}\n\n`````{kind}\n{path.read_text()}`````\n"
        files.append(File.generated(config, f"source/{name}.md", content=text))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri.startswith("source/"):
        return markdown
    if not page.file.src_uri.startswith("api/"):
        return _OUTSIDE.sub(r"](source/\1.md)", markdown)
    title = markdown.partition("\n")[0]
    if modules := re.search(r"<!-- python: (.*) -->", markdown):
        return f"{title}\n\n{python_page(modules[1])}"
    if "<!-- commands -->" in markdown:
        return f"{title}\n\n{commands_page()}"
    order = re.findall(r'#include "(?:edgewise/)?(\w+\.h)"', (HEADERS / "edgewise.h").read_text())
    return "\n\n".join([title, *(header_section(HEADERS / name) for name in order)])
