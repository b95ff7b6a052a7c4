"""Errors and reserved names."""

import warnings
from types import TracebackType

ALL = "__ALL__"
NID = EID = "_ID"
NTYPE = ETYPE = "_TYPE"


class DGLError(Exception):
    """Bad input to a `dgl` function."""


class DGLWarning(UserWarning):
    pass


def dgl_warning(message: str, category: type[Warning] = DGLWarning, stacklevel: int = 2) -> None:
    warnings.warn(message, category, stacklevel=stacklevel + 1)


def is_all(arg: object) -> bool:
    return isinstance(arg, str) and arg == ALL


def is_internal_column(name: str) -> bool:
    return name in (NID, NTYPE)


class _BadValue(DGLError, ValueError):
    pass


class _BadType(DGLError, TypeError):
    pass


class _AsDGLError:
    """Makes edgewise's refusals DGLErrors too, for those are what clients catch."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        if kind is ValueError or kind is TypeError:
            translated = _BadValue if kind is ValueError else _BadType
            raise translated(str(error)).with_traceback(trace) from None


_as_dgl_error = _AsDGLError()
