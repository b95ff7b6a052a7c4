"""`edgewise train` and `edgewise predict`. Only the commands are public."""

from edgewise._train._loop import Epoch, Setup, Trained, Trainer, fit
from edgewise._train._recipes import RECIPES
from edgewise._train._steps import Batching
from edgewise._train._task import task_of

__all__ = ["RECIPES", "Batching", "Epoch", "Setup", "Trained", "Trainer", "fit", "task_of"]
