"""What the unit and integration tests of doctor share."""

MODEL = 'agents: { defaults: { model: "lab/big" } }'


def warnings(findings):
    return " ".join(finding.message for finding in findings if finding.status == "warning")
