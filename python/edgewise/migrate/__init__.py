"""`edgewise migrate`: registry-style Ascend C operators to direct launch. See docs/migrate.md.

The command is the only public surface.
"""
