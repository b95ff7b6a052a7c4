"""The docs' `py` blocks, which call install() and so cannot run with the other blocks."""

import re
from pathlib import Path


def installing_block(page):
    text = (Path(__file__).parents[3] / "docs" / page).read_text()
    (code,) = re.findall(r"(?s)```py\n(.*?)```", text)
    return code
