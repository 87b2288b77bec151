"""The schemas that every prompt holds."""

import json

from clawbus_runner.tools.builtin.exec import EXEC, PROCESS


def test_the_schemas_are_small_and_plain():
    schemas = json.dumps([EXEC.schema, PROCESS.schema])
    assert len(schemas) < 1600 and "gitCredentials" in schemas and "$" not in schemas
