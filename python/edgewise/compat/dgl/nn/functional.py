from edgewise.compat.dgl.ops import edge_softmax

__all__ = ["edge_softmax"]
