"""That the benchmark runs, and that its contenders agree. No time is judged."""

import json
import subprocess
import sys
from pathlib import Path

RACE = Path(__file__).parents[2] / "bench" / "race.py"


def test_a_race_has_peers_and_they_agree(tmp_path):
    results = tmp_path / "results.json"
    options = ["--parts", "main", "--graphs", "molecules", "--only", "spmm-max|gat$"]
    subprocess.run([sys.executable, RACE, *options, "--json", results], check=True)
    races = {race["work"]: race for race in json.loads(results.read_text())["races"]}
    assert list(races) == ["spmm-max", "gat"]
    assert races["spmm-max"]["peer"] is not None
