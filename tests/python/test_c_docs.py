"""The docs' C is quoted from the examples, which other tests run, and their list of it is whole."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
QUOTATIONS = [
    pytest.param(code, id=page.name)
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for code in re.findall(r"```c\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("code", QUOTATIONS)
def test_c_is_quoted_from_an_example(code):
    """A line of three dots stands for what is left out."""
    pieces = re.split(r"^ *\.\.\.$", code, flags=re.MULTILINE)
    pattern = ".*".join(re.escape(" ".join(piece.split())) for piece in pieces)
    examples = [" ".join(file.read_text().split()) for file in (ROOT / "examples").glob("*.c")]
    assert any(re.search(pattern, example) for example in examples)


def test_the_reference_lists_each_headers_functions():
    page = (ROOT / "docs" / "c-api.md").read_text()
    sections = re.findall(r"^### \[(.+?)\](.*?)(?=^#)", page, re.MULTILINE | re.DOTALL)
    listed = {header: set(re.findall(r"`(ew_\w+)`", text)) for header, text in sections}
    declaration = re.compile(r"^(?:EW_API|static inline) [^(]*?(ew_\w+)\(", re.MULTILINE)
    declared = {
        header.name: set(declaration.findall(header.read_text()))
        for header in (ROOT / "include" / "edgewise").glob("*.h")
        if header.name != "edgewise.h"
    }
    assert listed == declared
