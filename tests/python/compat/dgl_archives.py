"""Small data sets in the layouts that DGL downloads, as the bytes of zip files."""

import collections
import io
import pickle
import zipfile

import numpy as np
import scipy.sparse


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def planetoid(name, features, labels, src, dst, trained, test):
    """`test` lists the last nodes, in any order."""
    links, rest, classes = collections.defaultdict(list), min(test), np.eye(labels.max() + 1)
    for u, v in zip(src.tolist(), dst.tolist(), strict=True):
        links[u].append(v)
    parts = {"graph": links}
    for prefix, rows in (("", slice(trained)), ("all", slice(rest)), ("t", test)):
        parts[f"{prefix}x"] = scipy.sparse.csr_matrix(features[rows])
        parts[f"{prefix}y"] = classes[labels[rows]]
    files = {f"ind.{name}.{part}": pickle.dumps(value, 2) for part, value in parts.items()}
    return zipped(files | {f"ind.{name}.test.index": "".join(f"{node}\n" for node in test)})


def tu(name, sizes, edges, node_labels, graph_labels):
    owners = np.repeat(np.arange(len(sizes)), sizes) + 1
    tables = {
        "A": [f"{u + 1}, {v + 1}" for u, v in edges],
        "graph_indicator": owners,
        "node_labels": node_labels,
        "graph_labels": graph_labels,
    }
    return zipped(
        {f"{name}/{name}_{part}.txt": "".join(f"{r}\n" for r in t) for part, t in tables.items()}
    )


def gin(name, graphs):
    """Each graph is its label, and for each node a tag and its neighbours."""
    lines = [len(graphs)]
    for label, nodes in graphs:
        lines.append(f"{len(nodes)} {label}")
        lines += [" ".join(map(str, [tag, len(near), *near])) for tag, near in nodes]
    return zipped({f"dataset/{name}/{name}.txt": "".join(f"{line}\n" for line in lines)})


def aifb(triples, train, test):
    site = "http://www.aifb.uni-karlsruhe.de"

    def term(text):
        kind, _, name = text.partition("/")
        return f"<{site}/{kind}/view/{name}>" if name else f'"{text}"'

    def table(rows):
        return "person\tid\tlabel\n" + "".join(f"{term(p)[1:-1]}\t0\t{y}\n" for p, y in rows)

    text = "".join(f"{term(s)} <{site}/ontology#{p}> {term(o)} .\n" for s, p, o in triples)
    return zipped({"aifb.nt": text, "trainingSet.tsv": table(train), "testSet.tsv": table(test)})
