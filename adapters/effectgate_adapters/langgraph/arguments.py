"""A call's arguments as its tool will get them, which is what policy and approver must judge."""

from collections.abc import Mapping
from copy import deepcopy
from functools import lru_cache
from typing import Any, cast

from langchain_core.tools import BaseTool
from pydantic import BaseModel, ValidationError, create_model

from effectgate import InvalidValue, Misuse
from effectgate_adapters.kit.arguments import plain

# LangChain adds these fields for *args and **kwargs, and passes them on only when they are given.
_VARIADIC = ("args", "kwargs")


def checked(tool: BaseTool, given: Mapping[str, Any]) -> dict[str, Any]:
    """Coerced, validated and with defaults applied. Injected arguments are no part of a call."""
    schema = tool.args_schema
    if schema is None or isinstance(schema, dict):
        return dict(given)  # LangChain hands these over untouched
    if not issubclass(schema, BaseModel):
        raise Misuse(f"The arguments of {tool.name} are a pydantic 1 model. Use pydantic 2.")
    model, injected = _without_injected(schema, cast(Any, tool.tool_call_schema))
    try:
        parsed = model.model_validate({k: v for k, v in given.items() if k not in injected})
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise InvalidValue("; ".join(faults)) from error
    return {
        name: plain(value)
        for name, value in parsed
        if name not in injected and (name not in _VARIADIC or name in parsed.model_fields_set)
    }


def is_kept(tool: BaseTool, args: Mapping[str, Any]) -> bool:
    """True only if validation leaves every value as it is, down to its type."""
    try:
        return _is_same(checked(tool, deepcopy(args)), args)
    except Exception:  # a validator's own, which must not strand the caller's permit
        return False


def _is_same(one: Any, other: Any) -> bool:
    if type(one) is not type(other) or one != other:
        return False
    if isinstance(one, dict):
        return all(_is_same(one[name], other[name]) for name in one)
    return not isinstance(one, list) or all(map(_is_same, one, other))


@lru_cache(maxsize=1024)
def _without_injected(
    schema: type[BaseModel], shown: type[BaseModel]
) -> tuple[type[BaseModel], frozenset[str]]:
    """`shown`, the schema for the model, will not do by itself: it has lost the validators."""
    injected = frozenset(schema.model_fields.keys() - shown.model_fields.keys())
    optional: dict[str, Any] = dict.fromkeys(injected, (Any, None))
    return create_model(schema.__name__, __base__=schema, **optional), injected
