"""Data sets with a split for one task, made from other data sets, OGB's among them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise.compat.dgl.base import DGLError
from edgewise.compat.dgl.data._files import replacing
from edgewise.compat.dgl.data.dgl_dataset import DGLDataset
from edgewise.compat.dgl.data.utils import _cut
from edgewise.compat.dgl.sampling.negative import global_uniform_negative_sampling
from edgewise.compat.dgl.subgraph import edge_subgraph

_PARTS = ("train", "val", "test")
_OGB_PARTS = ("train", "valid", "test")


class _Adapter(DGLDataset):
    def __init__(
        self, dataset: Any, split_ratio: Sequence[float] | None, task: str, key: Any, options: Any
    ) -> None:
        self.dataset, self.split_ratio = dataset, split_ratio
        super().__init__(f"{dataset.name}-as-{task}", hash_key=(split_ratio, key), **options)

    def _kept(self, name: str, make: Any) -> Tensor:
        """What is random is stored, so that a later run tests on what this one did not train on."""
        path = Path(self.save_path, f"{name}_{self.hash}.npy")
        if self._force_reload or not path.exists():
            with replacing(path) as file:
                np.save(file, np.asarray(make()))
        return torch.from_numpy(np.load(path))

    def _random_split(self, count: int) -> list[Tensor]:
        return _cut(
            self._kept(f"order_of_{count}", lambda: np.random.permutation(count)), self.split_ratio
        )

    def _given_split(self, masks: Any, ntype: str | None = None) -> list[Tensor]:
        if hasattr(self.dataset, "get_idx_split"):
            split = [self.dataset.get_idx_split()[part] for part in _OGB_PARTS]
            return [ids[ntype] if isinstance(ids, dict) else ids for ids in split]
        if not all(f"{part}_mask" in masks for part in _PARTS):
            raise DGLError(
                f"{self.dataset.name} lacks train_mask, val_mask or test_mask: give split_ratio"
            )
        return [torch.as_tensor(masks[f"{part}_mask"]).nonzero().flatten() for part in _PARTS]


class _OneGraph(_Adapter):
    g: Any

    def __len__(self) -> int:
        return 1

    def __getitem__(self, idx: int) -> Any:
        return [self.g][idx]


class AsNodePredDataset(_OneGraph):
    """One graph with `label` and three masks, whose nodes are also `train_idx` and so on."""

    def __init__(
        self,
        dataset: Any,
        split_ratio: Sequence[float] | None = None,
        target_ntype: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.target_ntype = target_ntype
        super().__init__(dataset, split_ratio, "nodepred", target_ntype, kwargs)

    def process(self) -> None:
        g, labels = (
            self.dataset[0] if hasattr(self.dataset, "get_idx_split") else (self.dataset[0], None)
        )
        self.g = g.clone()
        data, count = self.g.nodes[self.target_ntype].data, g.num_nodes(self.target_ntype)
        if labels is not None:
            data["label"] = (
                labels[self.target_ntype] if isinstance(labels, dict) else labels
            ).squeeze(-1)
        if "label" not in data:
            raise ValueError(f"the nodes of {self.dataset.name} must have the feature 'label'")
        split = (
            self._given_split(data, self.target_ntype)
            if self.split_ratio is None
            else self._random_split(count)
        )
        for part, ids in zip(_PARTS, split, strict=True):
            mask = data[f"{part}_mask"] = torch.zeros(count, dtype=torch.bool).index_fill(
                0, ids, True
            )
            setattr(self, f"{part}_idx", mask.nonzero().flatten())
        self.num_classes = getattr(self.dataset, "num_classes", None) or len(
            torch.unique(data["label"])
        )


class AsLinkPredDataset(_OneGraph):
    """`train_graph`, and `val_edges` and `test_edges`: each the positive and the negative ends.

    The data set's one graph is `train_graph`, so that it never shows the edges to be predicted.
    """

    def __init__(
        self,
        dataset: Any,
        split_ratio: Sequence[float] | None = None,
        neg_ratio: int = 3,
        **kwargs: Any,
    ) -> None:
        self.neg_ratio = neg_ratio
        super().__init__(dataset, split_ratio, "linkpred", neg_ratio, kwargs)

    @staticmethod
    def _from_ogb(part: Any) -> Any:
        if "edge" in part:
            return tuple(part["edge"].T), tuple(part["edge_neg"].T)
        src, others = part["source_node"], part["target_node_neg"]
        return (src, part["target_node"]), (
            src.repeat_interleave(others.shape[-1]),
            others.flatten(),
        )

    def process(self) -> None:
        g = self.g = self.dataset[0]
        if self.split_ratio is not None:
            train, *held = self._random_split(g.num_edges())
            sizes = [self.neg_ratio * len(ids) for ids in held]
            name = f"negatives_{g.num_nodes()}_{g.num_edges()}"
            negative = self._kept(
                name, lambda: torch.stack(global_uniform_negative_sampling(g, sum(sizes)))
            )
            pairs = zip(held, negative.tensor_split(sizes[:1], 1), strict=True)
            self.val_edges, self.test_edges = (
                (g.find_edges(ids), tuple(ends)) for ids, ends in pairs
            )
            self.g = edge_subgraph(g, train, relabel_nodes=False, store_ids=False)
        elif hasattr(self.dataset, "get_edge_split"):
            split = self.dataset.get_edge_split()
            self.val_edges, self.test_edges = (
                self._from_ogb(split[part]) for part in _OGB_PARTS[1:]
            )
        else:
            raise DGLError(f"{self.dataset.name} has no split of its edges: give split_ratio")
        self.train_graph, self.num_nodes = self.g, g.num_nodes()

    @property
    def feat_size(self) -> int:
        return int(self.g.ndata["feat"].shape[-1])


class AsGraphPredDataset(_Adapter):
    """The same graphs and labels, with `train_idx`, `val_idx` and `test_idx`."""

    def __init__(
        self, dataset: Any, split_ratio: Sequence[float] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(dataset, split_ratio, "graphpred", None, kwargs)

    def process(self) -> None:
        masks = {
            name: getattr(self.dataset, name)
            for name in dir(self.dataset)
            if name.endswith("_mask")
        }
        split = (
            self._given_split(masks) if self.split_ratio is None else self._random_split(len(self))
        )
        self.train_idx, self.val_idx, self.test_idx = split
        self.num_classes = getattr(self.dataset, "num_classes", None)
        self.num_tasks = getattr(self.dataset, "num_tasks", 1)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, idx: Any) -> Any:
        return self.dataset[idx]

    @property
    def node_feat_size(self) -> int | None:
        return self[0][0].ndata["feat"].shape[-1] if "feat" in self[0][0].ndata else None

    @property
    def edge_feat_size(self) -> int | None:
        return self[0][0].edata["feat"].shape[-1] if "feat" in self[0][0].edata else None
