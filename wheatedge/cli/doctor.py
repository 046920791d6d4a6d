"""`wheatedge doctor`."""

import typer

from wheatedge.cli.arguments import AsJson
from wheatedge.cli.progress import print_json
from wheatedge.errors import WheatedgeError


def doctor(as_json: AsJson = False) -> None:
    """Try each part of wheatedge on this machine, and say how to mend what does not work."""
    from wheatedge.system.doctor.findings import examine
    from wheatedge.system.machine import describe_machine, name_machine

    machine = describe_machine()
    show = (lambda _: None) if as_json else typer.echo
    show(f"{name_machine(machine, on_gpu=False)}; {machine['gpu'] or 'no NVIDIA GPU'}")
    show(f"Python {machine['python']} on {machine['system']}")
    if jetson := machine["jetson"]:
        show(f"JetPack {jetson['jetpack'] or 'unknown'}, Jetson Linux {jetson['jetson_linux']}")
    findings = []
    for finding in examine():
        findings.append(finding)
        show(f"{finding.part:<14}{finding.state:<9}{finding.detail}")
        if finding.mend:
            show(f"{'':<23}in the wheatedge folder, run: {finding.mend}")
    if as_json:
        parts = [finding._asdict() for finding in findings]
        print_json({"machine": machine, "parts": parts})
    if broken := [finding.part for finding in findings if finding.state == "broken"]:
        raise WheatedgeError(f"Installed but not working: {', '.join(broken)}.")
