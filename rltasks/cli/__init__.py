"""The `rltasks` command. Each module of `commands` is a subcommand, and imports what it needs when it runs."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules

from rltasks.cli import commands
from rltasks.errors import Error, check_names


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="rltasks", description="Reasoning environments for TRL's GRPO.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    modules = {
        found.name: import_module(f"rltasks.cli.commands.{found.name}") for found in iter_modules(commands.__path__)
    }
    for name, module in modules.items():
        summary = (module.__doc__ or "").splitlines()[0]
        module.add_arguments(subparsers.add_parser(name, help=summary, description=module.__doc__, allow_abbrev=False))
    try:
        check_names("command", [word for word in words[:1] if not word.startswith("-")], modules)
        args, rest = parser.parse_known_args(words)
        if rest and "overrides" not in args:
            parser.error(f"unrecognized arguments: {' '.join(rest)}")
        args.overrides = rest
        return modules[args.command].run(args) or 0
    except Error as error:
        print(f"rltasks: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as with `rltasks list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
