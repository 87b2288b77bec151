"""Makes the JSON Schema from the models. A key's description is the docstring under its field."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from typing import Any, cast

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from clawbus_common.config.ignored import IGNORED
from clawbus_common.config.keys import Schema, SchemaNode
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.channels import Account, Streaming
from clawbus_common.config.sections.models import ModelChoice
from clawbus_common.config.sections.teams import Pipeline, Step

VARIABLE = r"\$\{[A-Z_][A-Z0-9_]*\}"
INCLUDE = {
    "description": "A file, or a list of files, that is merged in here.",
    "type": ["string", "array"],
    "items": {"type": "string"},
}


def json_schema() -> Schema:
    """Returns the schema of `clawbus.json`, with the ignored OpenClaw keys marked as deprecated."""
    schema = Config.model_json_schema(schema_generator=_AsWritten)
    schema["properties"]["$schema"] = {"description": "This schema, for an editor.", "type": "string"}
    for pattern, names in IGNORED.items():
        node: SchemaNode | None = SchemaNode(schema, schema)
        for part in filter(None, pattern.split(".")):
            node = node and (node.child(part) or node.child(0))
        for form in node.forms if node else ():
            for name in names.split() if form.get("type") == "object" else ():
                form["properties"].setdefault(name, {"description": "Has no effect.", "deprecated": True})
    return {"$schema": GenerateJsonSchema.schema_dialect, "title": "clawbus.json", **schema}


class _AsWritten(GenerateJsonSchema):
    """Generates the schema of a config as it is written.

    The models see a config once its includes and variables are filled in. An editor sees it before.
    """

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        section, written = cast(type[BaseModel], schema["cls"]), super().model_schema(schema)
        properties, described = written["properties"], _descriptions(section)
        for name, field in section.model_fields.items():
            own = properties[field.alias]
            own["description"] = described.get(name, "")
            if field.default_factory:
                own["default"] = field.get_default(call_default_factory=True)
            if field.default is None or isinstance(field.default, BaseModel):
                own.pop("default", None)
        if issubclass(section, Account):
            properties["tokenFile"] = {"description": "A file that holds `botToken`.", "type": "string"}
        properties["$include"] = INCLUDE
        if required := written.pop("required", None):
            written |= {"if": {"required": ["$include"]}, "else": {"required": required}}
        written.pop("title", None)
        short: dict[type, Any] = {
            ModelChoice: {"type": "string"},
            Step: {"type": "string"},
            Pipeline: {"type": "array", "items": properties.get("steps", {}).get("items")},
            Streaming: {"anyOf": [{"type": "boolean"}, *properties.get("mode", {}).get("anyOf", ())]},
        }
        return {"anyOf": [written, short[section]]} if section in short else written

    def dict_schema(self, schema: core_schema.DictSchema) -> Schema:
        written = super().dict_schema(schema)
        written.pop("propertyNames", None)
        return written | {"properties": {"$include": INCLUDE}}

    def list_schema(self, schema: core_schema.ListSchema) -> Schema:
        return super().list_schema(schema) | {"type": ["array", "object"], "required": ["$include"]}

    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        return {"type": ["string", "number"]}

    def int_schema(self, schema: core_schema.IntSchema) -> Schema:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": rf"{VARIABLE}|^\d+$"}

    def float_schema(self, schema: core_schema.FloatSchema) -> Schema:
        return super().float_schema(schema) | {
            "type": ["number", "string"],
            "pattern": rf"{VARIABLE}|^[\d.]+$",
        }

    def bool_schema(self, schema: core_schema.BoolSchema) -> Schema:
        return {"type": ["boolean", "string"], "pattern": f"{VARIABLE}|^(true|false)$"}

    def literal_schema(self, schema: core_schema.LiteralSchema) -> Schema:
        return {
            "anyOf": [{"type": "string", "enum": schema["expected"]}, {"type": "string", "pattern": VARIABLE}]
        }

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_ref_overrides(self, json_schema: Schema) -> Schema:
        return json_schema


@cache
def _descriptions(section: type[BaseModel]) -> dict[str, str]:
    """Returns the docstring of each field. Pydantic can read these itself, but would then do so at every start."""
    if section is BaseModel:
        return {}
    body = cast(ast.ClassDef, ast.parse(inspect.getsource(section)).body[0]).body
    described = dict(_descriptions(section.__bases__[0]))
    for pair in pairwise(body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                described[name] = " ".join(text.split())
    return described
