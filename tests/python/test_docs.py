import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in PAGES
    if page != TUTORIAL
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_the_code_runs(code):
    if "torch.compile" in code and not hasattr(torch.library, "register_autograd"):
        pytest.skip("needs PyTorch 2.4")
    if "install()" in code:  # which would change this process for good
        subprocess.run([sys.executable, "-c", code], check=True)
    else:
        exec(code, {"__name__": "__main__"})


def test_the_tutorial_runs(tmp_path):
    """Its Python is one script, with the commands where they stand."""
    steps = [
        code if kind == "python" else f"import os\nassert os.system({code!r}) == 0\n"
        for kind, code in re.findall(r"```(python|sh)\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)
    ]
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, "-c", "".join(steps)]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | path, text=True)
    assert float(re.search(r"test accuracy: (\S+)", printed)[1]) > 0.9
    assert printed.count(" fused ") == 2
    assert len((tmp_path / "sports.csv").read_text().splitlines()) == 301


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
