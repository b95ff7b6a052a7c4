"""Where the `edgewise` command starts. It is outside the package, whose import takes seconds."""

import signal


def main() -> int:
    # While PyTorch is imported, and again while it is shut down, there is nothing to tidy and a
    # KeyboardInterrupt would be a traceback. In between, `cli.main` has a handler of its own.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from edgewise import cli

    return cli.main()
