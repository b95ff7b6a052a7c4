from edgewise.compat.torch_scatter._groups import broadcast

__all__ = ["broadcast"]
