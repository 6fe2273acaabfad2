"""The subcommands of `rltasks`: each has `add_arguments(parser)` and `run(args)`."""
