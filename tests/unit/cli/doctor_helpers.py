"""What the unit and integration tests of doctor share."""


def warnings(findings):
    return " ".join(finding.message for finding in findings if finding.status == "warning")
