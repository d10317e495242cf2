"""What --json prints. Stored values are passed through as they are, so no number is rounded."""

from msgspec import Raw, Struct, structs

from effectgate import Cell, ClaimVerdict, Effect, Event, Hold, Intent, Rerun, Retraction


def stored(data: bytes | None) -> Raw | None:
    return None if data is None else Raw(data)


def _fields(view: Struct, **renamed: str) -> dict[str, object]:
    fields = {}
    for field, item in structs.asdict(view).items():
        name = field.removesuffix("_json")
        fields[renamed.get(name, name)] = item if name == field else stored(item)
    return fields


def hold(view: Hold) -> dict[str, object]:
    return _fields(view, edit="edited_args")


def effect(view: Effect) -> dict[str, object]:
    return _fields(view, proposed="proposed_args") | {"hold": view.hold and hold(view.hold)}


def event(view: Event) -> dict[str, object]:
    return _fields(view)


def rerun(view: Rerun) -> dict[str, object]:
    return _fields(view)


def cell(view: Cell) -> dict[str, object]:
    return _fields(view)


def intent(view: Intent) -> dict[str, object]:
    return {name: value for name, value in _fields(view).items() if name != "ops"}


def claim_verdict(view: ClaimVerdict) -> dict[str, object]:
    return _fields(view) | {"intent": view.intent and intent(view.intent)}


def retraction(view: Retraction) -> dict[str, object]:
    lists = {name: [*map(effect, getattr(view, name))] for name in ("refused", "performed")}
    return _fields(view) | lists
