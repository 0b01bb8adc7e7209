from __future__ import annotations

import click

from edge_tracker.cli.common import print_table
from edge_tracker.diagnostics.doctor import run_diagnostics


@click.command()
def command() -> int:
    """Check the installation. Exits with 1 if any component's status is fault."""
    results = run_diagnostics()
    print_table(("Component", "Status", "Detail"), results, numeric=False)
    return int(any(result.status == "fault" for result in results))
