"""The stand-in against what DGL 2.3 answered."""

import gzip
import json

import dgl_typed_scenes  # noqa: F401
import pytest
from dgl_scenes import ANSWERS, SCENES, play

from edgewise.compat import dgl

RECORDED = json.loads(gzip.decompress(ANSWERS.read_bytes()))


def differences(ours, theirs, where):
    # "Roughly" marks what DGL computes in float32 even from doubles.
    close = {"rel": 1e-5, "abs": 1e-5} if "roughly" in where else {"rel": 1e-8, "abs": 1e-9}
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        for key in ours:
            if key != "values":
                yield from differences(ours[key], theirs[key], f"{where}/{key}")
            elif ours[key] != pytest.approx(theirs[key], **close):
                yield f"{where}: {ours[key]}, but DGL has {theirs[key]}"
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for at, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, f"{where}/{at}")
    elif ours != theirs or type(ours) is not type(theirs):
        yield f"{where}: {ours}, but DGL has {theirs}"


@pytest.mark.parametrize("name", SCENES)
def test_same_answers(name):
    if name in ("making", "queries", "more_transforms"):
        pytest.importorskip("scipy")
        pytest.importorskip("networkx")
    found = list(differences(play(dgl, name), RECORDED[name], name))
    assert not found, "\n".join(line[:400] for line in found)
