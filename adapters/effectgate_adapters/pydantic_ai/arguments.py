"""Arguments in two forms: validated for the tool, and plain for policy and approver."""

import json
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic import ValidationError
from pydantic_ai import ModelRetry, RunContext
from pydantic_ai.toolsets import ToolsetTool
from pydantic_core import to_jsonable_python

from effectgate import InvalidValue, NotPerformed, check_arguments
from effectgate_adapters.kit.arguments import plain

Args = dict[str, Any]


def shown(tool: ToolsetTool[Any], validated: Args) -> Args:
    """Shaped like the tool's schema, where a lone model's fields stand in for the parameter."""
    args: Args = plain(validated)
    if len(args) != 1:
        return args
    [(name, value)] = args.items()
    properties = tool.tool_def.parameters_json_schema.get("properties")
    # Under a name that the schema lacks there may also be an extra argument, or an aliased one.
    if isinstance(value, dict) and properties and name not in properties:
        is_model = not isinstance(validated[name], dict)
        if is_model or value.keys() <= properties.keys():
            return value
    return args


def validate(
    tool: ToolsetTool[Any], given: str | bytes | Args | None, ctx: RunContext[Any]
) -> Args | None:
    """None if they are invalid."""
    check = tool.args_validator
    parse = check.validate_json if isinstance(given, str | bytes) else check.validate_python
    try:
        validated: Args = parse(given or {}, context=ctx.validation_context, by_name=True)  # type: ignore[arg-type]
    except (ValidationError, ModelRetry):
        return None
    return validated


def exact(args_json: bytes) -> Args:
    return dict(json.loads(args_json, parse_float=Decimal))


def matches(args: Args, args_json: bytes, *, with_defaults: bool = False) -> bool:
    """Whether `args` are those of a permit, perhaps apart from fields that it leaves out."""
    try:
        return check_arguments(args) == args_json or _fits(args, exact(args_json), with_defaults)
    except InvalidValue:
        return False


def _fits(value: Any, stored: Any, with_defaults: bool) -> bool:
    """An edit comes back from validation with 5 as 5.0, and with a list as a set in any order."""
    match = partial(_fits, with_defaults=with_defaults)
    if isinstance(value, dict) and isinstance(stored, dict):
        fields = dict(zip(to_jsonable_python(dict.fromkeys(value)), value.values(), strict=True))
        has_keys = fields.keys() >= stored.keys() if with_defaults else len(fields) == len(stored)
        return has_keys and all(k in fields and match(fields[k], v) for k, v in stored.items())
    if isinstance(value, list) and isinstance(stored, list):
        return len(value) == len(stored) and all(map(match, value, stored))
    if isinstance(value, set | frozenset) and isinstance(stored, list):
        return {_frozen(_json(each)) for each in value} == set(map(_frozen, stored))
    leaf = _json(value)
    return bool(leaf == stored) and isinstance(leaf, bool) == isinstance(stored, bool)


def _json(value: Any) -> Any:
    return exact(check_arguments({"value": value}))["value"]


def _frozen(value: Any) -> object:
    if isinstance(value, dict):
        return frozenset((name, _frozen(each)) for name, each in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def approved(
    tool: ToolsetTool[Any], args_json: bytes, validated: Args, ctx: RunContext[Any]
) -> Args:
    """What to call the tool with, so that it gets the permit's arguments and no others."""
    if matches(shown(tool, validated), args_json):
        return validated
    again = validate(tool, args_json, ctx)
    if again is None or not matches(shown(tool, again), args_json, with_defaults=True):
        raise NotPerformed(
            f"the approved arguments {args_json.decode()} do not pass its validation unchanged."
        )
    return again
