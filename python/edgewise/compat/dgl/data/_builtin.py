"""The base class of data sets that come as an archive."""

import tempfile
from pathlib import Path
from typing import Any

from edgewise.compat.dgl.data._files import download, extract_archive
from edgewise.compat.dgl.data.dgl_dataset import DGLDataset


class DGLBuiltinDataset(DGLDataset):
    def __init__(
        self,
        name: str,
        url: str | None,
        raw_dir: str | None = None,
        hash_key: Any = (),
        force_reload: bool = False,
        verbose: bool = False,
        transform: Any = None,
    ) -> None:
        super().__init__(name, url, raw_dir, None, hash_key, force_reload, verbose, transform)

    def download(self) -> None:
        """The folder appears only when it is whole, for its being there says that it is."""
        if self.url is not None:
            with tempfile.TemporaryDirectory(dir=self.raw_dir) as scratch:
                extract_archive(download(self.url, Path(scratch, "all.zip")), Path(scratch, "all"))
                Path(scratch, "all").rename(self.raw_path)

    def _transformed(self, g: Any) -> Any:
        return g if self._transform is None else self._transform(g)


class SingleGraph(DGLBuiltinDataset):
    _g: Any
    _num_classes: int

    @property
    def num_classes(self) -> int:
        return self._num_classes

    def __len__(self) -> int:
        return 1

    def __getitem__(self, idx: int) -> Any:
        if idx not in (0, -1):
            raise IndexError(f"{self.name} has one graph, got the index {idx}")
        return self._transformed(self._g)
