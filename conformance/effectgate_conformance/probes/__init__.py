"""Probes: what goes wrong in an agent framework without the gate, and whether it does with it."""

import importlib
import os
import pkgutil
from dataclasses import dataclass
from importlib.metadata import version
from typing import cast

from effectgate import MissingExtra, NotFound
from effectgate.extras import needing
from effectgate_conformance.probes import frameworks
from effectgate_conformance.probes.running import Probe, probe
from effectgate_conformance.probes.wiring import Wiring

# Several frameworks phone home unless these are set before they are imported.
TELEMETRY_OFF = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


@dataclass(frozen=True)
class Report:
    framework: str
    passed: bool
    versions: dict[str, str]
    probes: list[Probe]
    missing: str | None = None  # if it is not installed, what to do about that


def known() -> list[str]:
    return sorted(each.name.replace("_", "-") for each in pkgutil.iter_modules(frameworks.__path__))


def wiring_of(framework: str) -> Wiring:
    """Switches telemetry off for the whole process, and then imports the framework."""
    if framework not in known():
        raise NotFound(f"There are no probes for {framework!r}. Choose from: {', '.join(known())}.")
    os.environ.update(TELEMETRY_OFF)
    name = f"{frameworks.__name__}.{framework.replace('-', '_')}"
    return cast(Wiring, importlib.import_module(name))


def run(framework: str) -> Report:
    try:
        with needing(framework):
            wiring = wiring_of(framework)
    except MissingExtra as error:
        # Only a whole package that is absent is left out. One that does not fit is an error.
        cause = error.__context__
        if isinstance(cause, ModuleNotFoundError) and "." not in (cause.name or "."):
            return Report(framework, False, {}, [], str(error))
        raise
    probes = probe(wiring.SHAPES)
    has_run = any(each.with_gate.outcome == "clean" for each in probes)
    versions = {name: version(name) for name in wiring.DISTRIBUTIONS}
    return Report(framework, has_run and all(each.passed for each in probes), versions, probes)


def passed(reports: list[Report]) -> bool:
    """Not all frameworks fit one environment, so a missing one is left out. All missing fails."""
    installed = [each for each in reports if each.missing is None]
    return bool(installed) and all(each.passed for each in installed)
