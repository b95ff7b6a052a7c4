"""Fusing the messages of a model as it runs. docs/architecture.md says how the modules fit."""

from edgewise.fusion._accelerate import accelerate
from edgewise.fusion._aggregate import aggregate
from edgewise.fusion._report import fusion_report

__all__ = ["accelerate", "aggregate", "fusion_report"]
