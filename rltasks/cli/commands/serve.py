"""Serve tasks, recipes or a chat environment to OpenEnv clients.

`reasoning-gym` and `reasoning-core` stand for all the tasks of those libraries.
"""

import argparse
from pathlib import Path

from rltasks.errors import ConfigError, check_number, require
from rltasks.server.limits import MAX_SESSIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="TASK_OR_RECIPE")
    parser.add_argument("--chat", metavar="TOKENIZER", help="serve conversations under this tokenizer, and no tasks")
    parser.add_argument("--system-prompt", help="the first message of each conversation, with --chat")
    parser.add_argument("--host", default="127.0.0.1", help="default: this machine only. There is no authentication")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000. With 0, any free port")
    parser.add_argument("--max-sessions", type=int, default=MAX_SESSIONS, help=f"default: {MAX_SESSIONS}")
    parser.add_argument("--export", type=Path, metavar="DIR", help="write a folder to build or push, and don't serve")


def run(args: argparse.Namespace) -> None:
    from rltasks.chat.template import load_tokenizer
    from rltasks.server.targets import merged_recipe

    if bool(args.targets) == bool(args.chat):
        raise ConfigError("Give either tasks and recipes, as in `rltasks serve chain_sum`, or --chat TOKENIZER.")
    if args.system_prompt is not None and not args.chat:
        raise ConfigError("--system-prompt is for --chat.")
    check_number("--max-sessions", args.max_sessions, least=1, whole=True)
    if args.export:
        from rltasks.server.export import export_chat, export_tasks

        if args.chat:
            copied = export_chat(args.export, args.chat, args.system_prompt, args.max_sessions)
        else:
            copied = export_tasks(args.export, merged_recipe(args.targets), args.max_sessions)
        print(f"Wrote {args.export}. Next: `openenv build {args.export}` or `openenv push {args.export}`.")
        for path in copied:
            print(f"It holds a copy of {path}, which a push would publish.")
        return
    require("openenv", "server")
    from rltasks.server.app import chat_app, serve, task_app

    if args.chat:
        app = chat_app(load_tokenizer(args.chat), args.system_prompt, args.max_sessions)
    else:
        recipe = merged_recipe(args.targets)
        app = task_app(recipe.environment(), args.max_sessions, recipe.options.get("max_completion_length"))
    serve(app, args.host, args.port)
