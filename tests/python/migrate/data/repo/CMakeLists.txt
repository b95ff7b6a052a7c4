# Marks the top of the tree.
