"""`python -m driftline.app` is the `driftline` command."""

from driftline.app.cli import main

main(prog_name="driftline")
