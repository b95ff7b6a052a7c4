"""The folder that `install()` puts on `sys.path`. Its modules replace themselves with ours."""
