"""Loads modules of tools as an executor would, in a process of its own, and prints their names.

After a mistake in one it prints that, and exits with 78.
"""

import os
import sys

from turnwire.errors import SetupError
from turnwire_executor.toolbox import UnimportableError, load_tools


def main(sources: list[str]) -> int:
    with os.fdopen(os.dup(1), "w") as report:
        os.dup2(2, 1)  # The module may print too.
        try:
            tools = load_tools(sources)
        except UnimportableError:
            return os.EX_UNAVAILABLE
        except SetupError as error:
            print(error, file=report)
            return os.EX_CONFIG
        for each in tools:
            print(each.spec.name + (" (a hook)" if each.kind == "hook" else ""), file=report)
    return os.EX_OK


if __name__ == "__main__":
    os._exit(main(sys.argv[1:]))  # A normal exit would wait for threads that a module started.
