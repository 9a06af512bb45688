import json
import sys
from dataclasses import asdict

import typer

from lfrt.cli.options import JsonOption


def doctor(as_json: JsonOption = False) -> None:
    """Show what works on this machine, and how to mend the rest."""
    from lfrt.diagnosis import diagnose

    findings = []
    for finding in diagnose():
        findings.append(finding)
        if not as_json:
            typer.echo(f"{'ok' if finding.works else '--':<4}{finding.subject:<19}{finding.detail}")
            if finding.remedy:
                typer.echo(f"{'':<23}to mend: {finding.remedy}")
    if as_json:
        typer.echo(json.dumps([asdict(finding) for finding in findings], indent=2))
    if not any(finding.works for finding in findings if finding.subject.endswith("back end")):
        sys.exit(1)
