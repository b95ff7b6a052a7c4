"""Run this where DGL 2.3 is installed, to record its answers and the files that it saves."""

import gzip
import json

import dgl
import dgl.geometry
from dgl_scenes import ANSWERS, DATA, SCENES, play, things_to_save
from dgl_typed_scenes import typed_things_to_save

assert "edgewise" not in dgl.__name__
answers = json.dumps({name: play(dgl, name) for name in SCENES})
ANSWERS.write_bytes(gzip.compress(answers.encode(), mtime=0))
for name, things in (("graphs", things_to_save), ("typed-graphs", typed_things_to_save)):
    path = DATA / f"dgl-2.3-{name}.bin"
    dgl.save_graphs(str(path), *things(dgl))
    # DGL pads its header with whatever was on its stack.
    written = path.read_bytes()
    path.write_bytes(written[:32].ljust(4096, b"\0") + written[4096:])
