#!/usr/bin/env python
"""Django's commands, from a checkout. An installed hub has them as `mammofed manage`."""

from federation.commands.manage import run_management_command

if __name__ == "__main__":
    run_management_command()
