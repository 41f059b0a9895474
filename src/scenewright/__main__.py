"""The `scenewright` command, also for launchers that take a module: `torchrun -m scenewright train ...`."""

import sys


def run() -> None:
    """Handle Ctrl-C during the imports too; after them the CLI handles it."""
    try:
        from scenewright.cli import main

        main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    run()
