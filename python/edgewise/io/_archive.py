"""The arrays in an .npz. No pickle is loaded, and no header is taken at its word."""

import math
import tokenize
import zipfile
from typing import Any

import numpy as np

from edgewise.io._data import Array, extra
from edgewise.io._limits import check_counts, check_fits

_KINDS = {"biuf": "numbers", "iu": "integers", "US": "text", "biufUS": "numbers or text"}


class Archive:
    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        self.keys = [name[:-4] for name in file.namelist() if name.endswith(".npy")]
        self.used: set[str] = set()

    def find(self, *keys: str) -> str | None:
        return next((key for key in keys if key in self.keys), None)

    def _header(self, key: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        if key not in self.keys:
            raise ValueError(f"expected an array named {key}, found {', '.join(self.keys)}")
        with self._file.open(f"{key}.npy") as member:
            try:
                old = np.lib.format.read_magic(member) == (1, 0)
                read = getattr(np.lib.format, f"read_array_header_{1 if old else 2}_0")
                shape, _, dtype = read(member)
            except (ValueError, SyntaxError, tokenize.TokenError) as error:
                raise ValueError(f"{key} is damaged: {error}") from None
        return shape, dtype

    def is_text(self, key: str) -> bool:
        return self._header(key)[1].kind in "US"

    def array(self, key: str, kinds: str = "biuf") -> Array:
        shape, dtype = self._header(key)
        if dtype.hasobject:
            raise ValueError(f"{key} cannot be read as plain numbers: it is a pickle")
        if dtype.kind not in kinds and (all(shape) or dtype.kind != "f"):
            raise ValueError(f"{key} must hold {_KINDS[kinds]}, got {dtype}")
        size = math.prod(shape) * max(dtype.itemsize, 1)
        if not 0 <= size <= self._file.getinfo(f"{key}.npy").file_size:
            raise ValueError(f"{key} is damaged: it claims the shape {list(shape)}, and holds less")
        check_fits(f"{key}, of shape {list(shape)},", size)
        self.used.add(key)
        with self._file.open(f"{key}.npy") as member:
            array: Array = np.lib.format.read_array(member, allow_pickle=False)
        return array

    def text(self, key: str) -> list[str]:
        words = self.array(key, "US").ravel().tolist()
        return [word.decode() if isinstance(word, bytes) else word for word in words]

    def sparse(self, prefix: str, layout: str = "csr") -> Any:
        """The SciPy matrix, in COO form, whose parts have names that start with `prefix`."""
        sparse = extra("scipy.sparse")
        shape = self.array(f"{prefix}shape", "iu").ravel().tolist()
        if len(shape) != 2:
            raise ValueError(f"{prefix}shape must have two entries, got {shape}")
        check_counts(f"{prefix}shape", min(shape) if min(shape) < 0 else max(shape))
        data = self.array(f"{prefix}data")

        def ids(*keys: str) -> tuple[Array, ...]:
            return tuple(self.array(prefix + key, "iu").astype(np.int64) for key in keys)

        parts: tuple[Any, ...]
        if layout in ("csr", "csc", "bsr"):
            parts = ids("indices", "indptr")
            if (np.diff(parts[1]) < 0).any():  # SciPy's own check misses some of these
                raise ValueError(f"{prefix}indptr must ascend")
        elif layout == "coo":
            parts = (tuple(ids("coords")[0]) if self.find("coords") else ids("row", "col"),)
        elif layout == "dia":
            parts = ids("offsets")
        else:
            raise ValueError(f"format must be csr, csc, coo, bsr or dia, got {layout!r}")
        try:
            # SciPy has no float16.
            values = data.astype(np.float32) if data.dtype == np.float16 else data
            matrix = getattr(sparse, f"{layout}_matrix")((values, *parts), shape=tuple(shape))
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
            return matrix.tocoo()
        except (ValueError, TypeError, ArithmeticError) as error:
            raise ValueError(f"the parts of the {prefix}* matrix do not agree: {error}") from None
