"""`init`: create a gate, and store its policy."""

from pathlib import Path

import click

from effectgate.cli.connection import Connection, connection_options
from effectgate.cli.options import answer, json_option
from effectgate.client.deciding import load_policy


@click.command()
@click.option(
    "--policy",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Store this policy, in place of any other. Through a sidecar, that takes an admin.",
)
@connection_options()
@json_option
def init(connection: Connection, policy: Path | None, as_json: bool) -> None:
    """Create a gate if there is none, and store a policy in it.

    \b
    Examples:
      effectgate init --gate gate.db --policy policy.toml
    """
    loaded = None if policy is None else load_policy(policy)  # a bad one creates nothing
    with connection.open(create=True) as gate:
        if loaded is not None:
            gate.set_policy(loaded)
        data = {"gate": connection.shown, "namespace": gate.namespace}
    ready = f"The gate at {connection.shown} is ready"
    line = f"{ready}, with the policy in {policy}."
    if policy is None:
        line = f"{ready}. Until a --policy is stored in it, every effect asks a person."
    answer(as_json, data | {"policy": policy and str(policy)}, [line])
