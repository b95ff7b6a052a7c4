"""The layouts in which people and SciPy save a graph as an .npz."""

import io
import zipfile
import zlib
from typing import Any

import numpy as np
import torch

from edgewise.graph import Graph
from edgewise.io._archive import Archive
from edgewise.io._data import MASKS, Array, GraphData, classes_of, matrix_graph
from edgewise.io._limits import check_counts, check_fits
from edgewise.io._numbers import is_missing
from edgewise.io._words import listed

_FEATURES = ("x", "node_features", "features", "node_feat", "feat", "attr_matrix")
_LABELS = ("y", "node_labels", "labels", "node_label", "label", "target")
_WEIGHTS = ("edge_weight", "edge_weights", "weights", "weight")
_PAIRS = (("src", "dst"), ("source", "target"), ("row", "col"), ("senders", "receivers"))
_PARTS = (("train",), ("val", "valid"), ("test",))


def _floats(array: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, np.float32)


def _sparse_prefix(archive: Archive, name: str) -> str | None:
    key = archive.find(f"{name}_indptr", f"{name}_matrix.indptr")
    return key and key.removesuffix("indptr")


def _edges(archive: Archive) -> tuple[Array, Array, Array | None, Any, str]:
    """Sources, destinations, weights, a matrix's shape, and where they were found."""
    if key := archive.find("edge_index", "edges", "edge_list"):
        ends, by_row = archive.array(key, "iu"), key != "edge_index"
        if by_row and ends.ndim == 2 and ends.shape[1] == 2:
            ends = ends.T
        if ends.ndim != 2 or len(ends) != 2:
            form = "[edges, 2]" if by_row else "[2, edges]"
            raise ValueError(f"{key} must have shape {form}, got {list(ends.shape)}")
        return ends[0], ends[1], None, None, key
    if archive.find("format") and archive.is_text("format"):
        layout = "".join(archive.text("format"))
        matrix, where = archive.sparse("", layout), f"SciPy's {layout} matrix"
    elif prefix := _sparse_prefix(archive, "adj"):
        matrix, where = archive.sparse(prefix), f"the {prefix}* matrix"
    elif archive.find("indptr"):
        matrix, where = archive.sparse(""), "a csr matrix"
    elif key := archive.find("adj", "adjacency", "adj_matrix"):
        dense = archive.array(key)
        if dense.ndim != 2:
            raise ValueError(f"{key} must have shape [nodes, nodes], got {list(dense.shape)}")
        rows, columns = dense.nonzero()
        return rows, columns, dense[rows, columns], dense.shape, f"the matrix {key}"
    else:
        for pair in _PAIRS:
            if set(pair) <= set(archive.keys):
                src, dst = (archive.array(key, "iu") for key in pair)
                return src, dst, None, None, " and ".join(pair)
        raise ValueError(
            f"expected an array named edge_index, found {listed(archive.keys) or 'none'} "
            "(edges, src and dst, and sparse matrices are also read)"
        )
    return matrix.row, matrix.col, matrix.data, matrix.shape, f"{where}, from row to column"


def _column(key: str, array: Array, of: str) -> Array:
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{key} must have shape [{of}], got {list(array.shape)}")
    return array


def _node_data(archive: Archive, sparse: bool) -> tuple[dict[str, Any], dict[str, str]]:
    """Fields of a GraphData with a row for each node, and the key that each came from."""
    fields: dict[str, Any] = {}
    keys = {}
    if key := archive.find(*_FEATURES):
        x = archive.array(key)
        if x.ndim != 2:
            raise ValueError(f"{key} must have shape [nodes, features], got {list(x.shape)}")
        fields["x"], keys["x"] = torch.from_numpy(_floats(x)), key
    elif prefix := _sparse_prefix(archive, "attr"):
        matrix = archive.sparse(prefix)
        places, values = np.stack([matrix.row, matrix.col]), _floats(matrix.data)
        stored = torch.sparse_coo_tensor(
            torch.from_numpy(places), torch.from_numpy(values), matrix.shape, check_invariants=True
        ).coalesce()
        if not sparse:
            check_fits(f"features of shape {list(matrix.shape)}", 4 * stored.numel())
        fields["x"], keys["x"] = stored if sparse else stored.to_dense(), f"{prefix}*"
    labels = [key for key in _LABELS if key not in archive.used]
    if key := archive.find(*labels):
        y = _column(key, archive.array(key, "biufUS"), "nodes")
        if archive.is_text(key):
            fields["classes"], y = classes_of(archive.text(key), lambda word: not is_missing(word))
        elif archive.find("class_names") and archive.is_text("class_names"):
            names = archive.text("class_names")
            if (y >= len(names)).any():
                raise ValueError(f"class_names has {len(names)} names, but {key} has {y.max()}")
            fields["classes"] = names
        y = y.astype(np.float64 if y.dtype.kind == "f" else np.int64)
        fields["y"], keys["y"] = torch.from_numpy(y), key
    if archive.find("node_names") and archive.is_text("node_names"):
        fields["names"], keys["names"] = archive.text("node_names"), "node_names"
    return fields, keys


def _mask(archive: Archive, key: str, nodes: int, split: int) -> tuple[Array, int]:
    """One split's mask, and how many splits there are."""
    if "mask" not in key:
        ids = _column(key, archive.array(key, "iu"), "chosen nodes").astype(np.int64)
        for bad in ids[(ids < 0) | (ids >= nodes)][:1]:
            raise ValueError(f"{key} must hold ids in [0, {nodes}), got {bad}")
        return np.bincount(ids, minlength=nodes) > 0, 1
    array = archive.array(key)
    masks = array[None] if array.ndim == 1 else array
    # The plural is [splits, nodes] by custom, and the singular [nodes, splits].
    if array.ndim == 2 and len(array) == nodes and (array.shape[1] != nodes or key[-1] != "s"):
        masks = array.T
    if masks.ndim != 2 or masks.shape[1] != nodes or not len(masks):
        raise ValueError(f"{key} must have {nodes} rows, got shape {list(array.shape)}")
    if not np.isin(masks, (0, 1)).all():
        raise ValueError(f"{key} must hold only true and false, got values up to {masks.max()}")
    if len(masks) > 1 and split >= len(masks):
        raise ValueError(f"--split must be from 0 to {len(masks) - 1}, got {split}")
    return masks[split if len(masks) > 1 else 0].astype(bool), len(masks)


def _count_nodes(archive: Archive, counts: dict[str, int], *ends: Array) -> int:
    if archive.find("num_nodes"):
        declared = archive.array("num_nodes", "iu").ravel()
        if len(declared) != 1:
            raise ValueError(f"num_nodes must be one number, got {len(declared)}")
        counts = {"num_nodes": int(declared[0])} | counts
    if not counts and (key := archive.find(*MASKS)) and archive.array(key).ndim == 1:
        counts = {key: len(archive.array(key))}
    largest = max((int(ids.max()) for ids in ends if ids.size), default=-1)
    first, nodes = next(iter(counts.items()), ("the largest id", max(largest + 1, 0)))
    for key, count in counts.items():
        if count != nodes:
            raise ValueError(f"{key} must have {nodes} rows, as {first} has, got {count}")
    check_counts(first, nodes, ends[0].size)
    return nodes


def _interpret(archive: Archive, split: int, sparse: bool) -> tuple[GraphData, int]:
    src, dst, weight, shape, where = _edges(archive)
    fields, keys = _node_data(archive, sparse)
    counts = {"the matrix": shape[0]} if shape else {}
    counts |= {key: len(fields[field]) for field, key in keys.items()}
    nodes = _count_nodes(archive, counts, src, dst)
    graph = matrix_graph(src, dst, shape) if shape else Graph(src, dst, nodes)
    if key := archive.find(*_WEIGHTS):
        weight, keys["edge_weight"] = _column(key, archive.array(key), "edges"), key
        if len(weight) != len(src):
            raise ValueError(
                f"{key} must have a row for each of {len(src)} edges, got {len(weight)}"
            )
    if weight is not None:
        fields["edge_weight"] = torch.from_numpy(_floats(weight))
    splits = 1
    for name, parts in zip(MASKS, _PARTS, strict=True):
        forms = ("{}_mask", "{}_masks", "{}_idx", "idx_{}")
        if key := archive.find(*(form.format(part) for form in forms for part in parts)):
            mask, count = _mask(archive, key, nodes, split)
            fields[name], keys[name], splits = torch.from_numpy(mask), key, max(splits, count)
    found = [field if field == key else f"{field} in {key}" for field, key in keys.items()]
    notes = [f"a NumPy archive, with directed edges in {where}"]
    notes += [f"it has {', '.join(found)}"] if found else []
    notes += [f"split {split} of those from 0 to {splits - 1} (see --split)"] if splits > 1 else []
    if unused := [key for key in archive.keys if key not in archive.used and key[0] != "_"]:
        notes.append(f"not used: {listed(unused)}")
    return GraphData(graph, **fields, notes=notes), splits


def read_npz(file: io.BufferedReader, split: int, sparse: bool) -> tuple[GraphData, int]:
    """Also gives the number of splits that there are to choose from."""
    source = file if file.seekable() else io.BytesIO(file.read())
    if not zipfile.is_zipfile(source):
        raise ValueError(
            "expected a NumPy .npz archive, but this is another kind of file or is cut short"
        )
    try:
        with zipfile.ZipFile(source) as opened:
            archive = Archive(opened)
            if not archive.keys and opened.namelist():
                raise ValueError(
                    "this is a zip archive or a torch.save file, and has no NumPy arrays: save "
                    "them with numpy.savez"
                )
            return _interpret(archive, split, sparse)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise ValueError(f"the archive is damaged: {error}") from None
