"""Fusing the messages of a model as it runs. docs/architecture.md says how the modules fit."""

from edgewise.fusion._aggregate import aggregate
from edgewise.fusion._report import fusion_report

__all__ = ["aggregate", "fusion_report"]
