"""`edgewise train`: node classification in one process or many. Only the command is public."""

from edgewise._train._loop import Epoch, Setup, Trained, Trainer, fit
from edgewise._train._models import RECIPES
from edgewise._train._steps import Batching
from edgewise._train._task import task_of

__all__ = ["RECIPES", "Batching", "Epoch", "Setup", "Trained", "Trainer", "fit", "task_of"]
