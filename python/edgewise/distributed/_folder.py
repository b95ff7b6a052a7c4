"""The partition folder, format 1: its manifest, and opening one part."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise import _storage
from edgewise.distributed import _communicator
from edgewise.sampling._tables import Array

FORMAT = 1
MANIFEST = "partition.json"
NODE_DATA = ("x", "y", "train_mask", "val_mask", "test_mask")
_STRUCTURE = ("offsets", "columns", "edge_ids", "node_ids", "degrees")
_AGAIN = "copy it again, or make the partition anew"


@dataclass(frozen=True, eq=False, init=False, slots=True)
class Part:
    """One process's share of a graph: some nodes, with their in-edges and their data.

    Get one from `open_part`; it cannot be made directly. Its tensors are mapped from disk. Changing
    one does not change the file. Features, labels and masks are `None` if the data had none.

    A node has three numbers. It is *row* `i` of this part. It is node `first + i` of the partition,
    which numbers the nodes part after part. It was node `node_ids[i]` of the data that was split.

    Attributes:
        index: Which part this is, from 0. It equals the rank of this process.
        num_parts: The number of parts, which is the number of processes.
        first: The partition's number for row 0 of this part.
        num_nodes: The number of nodes in this part.
        num_edges: The number of edges into this part's nodes.
        total_nodes: The number of nodes in all parts.
        total_edges: The number of edges in all parts.
        node_ids: Each row's id in the data that was split, `[num_nodes]`, in ascending order.
        x: The features, `[num_nodes, features]`. They are float16 if the data's were, and otherwise
            float32.
        y: The labels, `[num_nodes]`, as int64 or float64.
        train_mask: Which rows are for training, `[num_nodes]`, as booleans.
        val_mask: Which rows are for validation, `[num_nodes]`, as booleans.
        test_mask: Which rows are for testing, `[num_nodes]`, as booleans.

    Examples:
        >>> part = ew.distributed.open_part("parts")  # doctest: +SKIP
        >>> train_rows = part.train_mask.nonzero()[:, 0]  # doctest: +SKIP
    """

    index: int
    num_parts: int
    first: int
    num_nodes: int
    num_edges: int
    total_nodes: int
    total_edges: int
    node_ids: Tensor = field(repr=False)
    x: Tensor | None = field(repr=False)
    y: Tensor | None = field(repr=False)
    train_mask: Tensor | None = field(repr=False)
    val_mask: Tensor | None = field(repr=False)
    test_mask: Tensor | None = field(repr=False)
    _checksum: str = field(repr=False)  # of the whole partition
    _bounds: Array = field(repr=False)  # where each part's nodes start, and the last one's end
    _arrays: dict[str, Array] = field(repr=False)

    def __init__(self) -> None:
        raise TypeError("a Part comes from open_part")


def _part(**values: Any) -> Part:
    part = Part.__new__(Part)
    for name, value in values.items():
        object.__setattr__(part, name, value)
    return part


def is_partition(path: Path) -> bool:
    """Also of one that has lost its manifest, so that the loss is what gets reported."""
    return (path / MANIFEST).exists() or any(path.glob("part-[0-9]*/offsets.npy"))


def part_folder(root: Path, index: int) -> Path:
    return root / f"part-{index}"


def _checksum(manifest: dict[str, Any]) -> str:
    """Of the content and not the text, whose line ends a copy may change."""
    content = {key: value for key, value in manifest.items() if key != "checksum"}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def describe_files(folder: Path) -> dict[str, Any]:
    return {
        path.name: {"bytes": path.stat().st_size, "sha256": _storage.digest(path)}
        for path in sorted(folder.iterdir())
    }


def write_manifest(root: Path, content: dict[str, Any]) -> None:
    manifest = {"format": FORMAT, **content}
    text = json.dumps(manifest | {"checksum": _checksum(manifest)}, indent=1)
    (root / MANIFEST).write_text(text + "\n")


def _read_manifest(root: Path) -> dict[str, Any]:
    path = root / MANIFEST
    if not path.is_file():
        raise FileNotFoundError(f"{root} must be a folder from `edgewise partition`: no {path}")
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged ({error}): {_AGAIN}") from None
    version = manifest.get("format") if isinstance(manifest, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise ValueError(
            f"{root} is in format {version}, and this release of edgewise reads format {FORMAT}: "
            "upgrade edgewise"
        )
    if version != FORMAT or manifest.get("checksum") != _checksum(manifest):
        raise ValueError(f"{path} is damaged (its checksum is wrong): {_AGAIN}")
    return dict(manifest)


def _map(path: Path, recorded: dict[str, Any], index: int) -> Array:
    if not path.is_file():
        fault = "is missing"
    elif (size := path.stat().st_size) != recorded["bytes"]:
        fault = f"has {size} bytes and not {recorded['bytes']}"
    elif _storage.digest(path) != recorded["sha256"]:
        fault = "has the wrong checksum"
    else:
        # Copy on write: PyTorch has no read-only tensors, and the file must never change.
        return np.asarray(np.load(path, mmap_mode="c"))
    raise ValueError(f"part {index} is damaged, for {path} {fault}: {_AGAIN}")


def read_part(root: Path, index: int, ranks: int) -> Part:
    manifest = _read_manifest(root)
    parts = manifest["parts"]
    if len(parts) != ranks:
        raise ValueError(
            f"{root} has {len(parts)} part{'s' * (len(parts) > 1)} but the world size is {ranks}: "
            f"start one process for each part (torchrun --nproc-per-node {len(parts)}), or "
            f"partition again with --parts {ranks}"
        )
    files, folder = parts[index]["files"], part_folder(root, index)
    arrays = {
        name: _map(folder / f"{name}.npy", files[f"{name}.npy"], index)
        for name in (*_STRUCTURE, *NODE_DATA, "edge_weight")
        if name in _STRUCTURE or f"{name}.npy" in files
    }
    bounds = np.cumsum([0, *(part["nodes"] for part in parts)]).astype(np.int32)
    return _part(
        index=index,
        num_parts=ranks,
        first=int(bounds[index]),
        num_nodes=parts[index]["nodes"],
        num_edges=parts[index]["edges"],
        total_nodes=int(bounds[-1]),
        total_edges=sum(part["edges"] for part in parts),
        node_ids=torch.from_numpy(arrays["node_ids"]),
        **{name: torch.from_numpy(arrays[name]) if name in arrays else None for name in NODE_DATA},
        _checksum=manifest["checksum"],
        _bounds=bounds,
        _arrays=arrays,
    )


def open_part(path: str | os.PathLike[str]) -> Part:
    """Opens this process's part of a graph that `partition` split.

    It checks the part's files against their checksums, and maps them into memory. Every rank (each
    process of the job) must call it. If one finds a fault, all raise an error.

    Args:
        path: The folder that `partition` wrote. Rank `r` needs only `partition.json` and the folder
            `part-r` in it.

    Returns:
        The `Part` whose index is this process's rank.

    Raises:
        OSError: If the folder holds no partition.
        ValueError: If the numbers of parts and ranks differ, if a file is missing or damaged, or if
            the ranks opened different partitions.

    Examples:
        >>> device = ew.distributed.init()  # doctest: +SKIP
        >>> part = ew.distributed.open_part("parts")  # doctest: +SKIP
    """
    comm = _communicator.current()
    with comm.together():
        part = read_part(Path(path), comm.rank, comm.size)
    comm.agree({"the partition's checksum": part._checksum})
    return part


def expect_part(part: object) -> None:
    if not isinstance(part, Part):
        raise TypeError(f"part must be what open_part returns, got {type(part).__name__}")
