"""The subcommands of `mammofed`, one per module. `federation.cli.COMMANDS` lists them."""
