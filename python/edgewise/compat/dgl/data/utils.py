"""Files and splits for data sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.data._files import (
    _get_dgl_url,
    check_sha1,
    download,
    extract_archive,
    get_download_dir,
    load_info,
    makedirs,
    save_info,
)
from edgewise.compat.dgl.data.graph_serialize import load_graphs, load_labels, save_graphs

__all__ = [
    "Subset",
    "_get_dgl_url",
    "add_nodepred_split",
    "check_sha1",
    "download",
    "extract_archive",
    "generate_mask_tensor",
    "get_download_dir",
    "idx2mask",
    "load_graphs",
    "load_info",
    "load_labels",
    "makedirs",
    "save_graphs",
    "save_info",
    "split_dataset",
]


@dataclass(eq=False, repr=False)
class Subset:
    dataset: Any
    indices: Any

    def __getitem__(self, item: Any) -> Any:
        return self.dataset[self.indices[item]]

    def __len__(self) -> int:
        return len(self.indices)


def split_dataset(
    dataset: Any,
    frac_list: Sequence[float] | None = None,
    shuffle: bool = False,
    random_state: Any = None,
) -> list[Subset]:
    """Each share is rounded down, and the last takes the rest. A seed gives the split DGL gives."""
    shares, count = np.asarray((0.8, 0.1, 0.1) if frac_list is None else frac_list), len(dataset)
    if not np.isclose(shares.sum(), 1) or (shares < 0).any():
        raise DGLError(f"frac_list must hold shares that add up to 1, got {shares.tolist()}")
    order = np.random.RandomState(random_state).permutation(count) if shuffle else np.arange(count)
    cuts = (count * shares[:-1]).astype(int).cumsum()
    return [Subset(dataset, indices) for indices in np.split(order, cuts)]


def idx2mask(idx: Any, len: int) -> Any:
    return np.isin(np.arange(len), idx).astype(float)


def generate_mask_tensor(mask: Any) -> Tensor:
    return torch.tensor(mask, dtype=torch.bool)


def _cut(order: Tensor, ratio: Any) -> list[Tensor]:
    """For training, validation and testing. The last takes what the first two shares leave."""
    if len(ratio) != 3 or min(ratio) < 0 or sum(ratio[:2]) > 1 + 1e-9:
        raise ValueError(f"the split must be three shares that add up to 1, got {ratio}")
    first, second = (int(len(order) * share) for share in ratio[:2])
    return list(order.tensor_split([first, first + second]))


def add_nodepred_split(dataset: Any, ratio: Sequence[float], ntype: str | None = None) -> None:
    for at in range(len(dataset)):
        data = dataset[at].nodes[ntype].data
        order = torch.from_numpy(np.random.permutation(dataset[at].num_nodes(ntype)))
        for part, ids in zip(("train", "val", "test"), _cut(order, ratio), strict=True):
            data[f"{part}_mask"] = generate_mask_tensor(idx2mask(ids, len(order)))
