"""Where the `edgewise` command starts. It is outside the package, whose import takes seconds."""

import signal


def main() -> int:
    # There is nothing to tidy yet, and a KeyboardInterrupt inside PyTorch's import is a traceback.
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from edgewise import cli

    signal.signal(signal.SIGINT, handler)
    return cli.main()
