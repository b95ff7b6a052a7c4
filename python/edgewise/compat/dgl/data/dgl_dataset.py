"""The base class of users' data sets."""

import hashlib
from pathlib import Path
from typing import Any

from edgewise.compat.dgl.base import dgl_warning
from edgewise.compat.dgl.data._files import get_download_dir, makedirs


def _short_hash(value: object) -> str:
    return hashlib.sha1(str(value).encode()).hexdigest()[:8]


def _stored(name: str) -> Any:
    """Subclasses use the attribute with an underscore too, and may override the property."""
    return property(lambda dataset: getattr(dataset, f"_{name}"))


class DGLDataset:
    """Making one calls `load` if `has_cache`, and otherwise `download`, `process` and `save`."""

    name, url, hash, verbose = _stored("name"), _stored("url"), _stored("hash"), _stored("verbose")
    raw_dir, save_dir = _stored("raw_dir"), _stored("save_dir")

    def __init__(
        self,
        name: str,
        url: str | None = None,
        raw_dir: str | None = None,
        save_dir: str | None = None,
        hash_key: Any = (),
        force_reload: bool = False,
        verbose: bool = False,
        transform: Any = None,
    ) -> None:
        self._name, self._url, self._verbose, self._transform = name, url, verbose, transform
        self._hash_key, self._hash = hash_key, _short_hash(hash_key)
        self._force_reload = force_reload
        self._raw_dir = get_download_dir() if raw_dir is None else raw_dir
        self._save_dir = self._raw_dir if save_dir is None else save_dir
        self._load()

    def _load(self) -> None:
        if not self._force_reload and self.has_cache():
            try:
                return self.load()
            except Exception as error:
                dgl_warning(f"processing {self.name} again, for its cache did not load: {error!r}")
        self._download()
        self.process()
        return self.save()

    def _download(self) -> None:
        if not Path(self.raw_path).exists():
            makedirs(self.raw_dir)
            self.download()

    def _within(self, folder: str) -> str:
        """Named as DGL names it, so that what it downloaded and cached is found."""
        suffix = "" if self._url is None else f"_{_short_hash(self._url)}"
        return str(Path(folder, self.name + suffix))

    @property
    def raw_path(self) -> str:
        return self._within(self.raw_dir)

    @property
    def save_path(self) -> str:
        return self._within(self.save_dir)

    def has_cache(self) -> bool:
        return False

    def download(self) -> None:
        """Optional: puts the raw data in `raw_path`."""

    def process(self) -> None:
        """Makes the graphs from the raw data."""

    def save(self) -> None:
        """Optional: caches what `process` made."""

    def load(self) -> None:
        """Optional: reads what `save` wrote."""

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, save_path={self.save_path!r})"
