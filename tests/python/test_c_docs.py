"""The docs' C is quoted from the examples, which other tests run."""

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
