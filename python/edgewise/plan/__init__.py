"""Plans, which compile a model on a fixed graph once and then only launch; and custom operators."""

from edgewise.plan._operator import Operator, include_dir, load_operators
from edgewise.plan._plan import Plan, load
from edgewise.plan._record import compile

__all__ = ["Operator", "Plan", "compile", "include_dir", "load", "load_operators"]
