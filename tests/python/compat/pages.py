"""The docs' programs that call install()."""

import re
from pathlib import Path


def installing_block(page):
    text = (Path(__file__).parents[3] / "docs" / page).read_text()
    (code,) = (c for c in re.findall(r"(?s)```python\n(.*?)```", text) if "install()" in c)
    return code
