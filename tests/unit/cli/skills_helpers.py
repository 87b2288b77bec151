"""What the unit and integration tests of test_skills.py share."""

from tests.fakes.clawhub import skill_text

NEEDS_KEY = "metadata: {openclaw: {requires: {env: ['TIDE_KEY']}, primaryEnv: 'TIDE_KEY'}}"


def tides(script="echo one", name="tides", example="{baseDir}/scripts/tides.sh 青岛"):
    return {
        "SKILL.md": skill_text(name, more=NEEDS_KEY, body=f"```bash\n{example}\n```"),
        "scripts/tides.sh": f"#!/bin/sh\n{script}\n",
    }
