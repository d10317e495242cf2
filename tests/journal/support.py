"""Looks at a journal as a file."""

import sqlite3
from contextlib import closing

from api.support import ASK_REFUNDS, perform
from effectgate import Policy
from postgres import switch


def sql(path, statement, *parameters):
    if switch.is_in_postgres(path):
        return switch.sql(path, statement, parameters)
    with closing(sqlite3.connect(path, isolation_level=None, timeout=60)) as connection:
        return connection.execute(statement, parameters).fetchall()


def connection_of(gate):
    """Pragmas belong to a connection, so only the gate's own can be asked."""
    return gate._session.engine._book.store.db


def write_story(gate, outside):
    """Every command but the passing of time, and an effect in every lasting state."""
    gate.set_policy(Policy.parse('expires = "3650d"' + ASK_REFUNDS))
    perform(gate, outside, "r", "done", args={"to": "ann"})
    gate.fail(gate.submit("r", "failed", "mail", {"to": "bob"}).permit, "bounced")
    gate.fail(gate.submit("r", "doubt", "mail", {"to": "cy"}).permit, TimeoutError())
    gate.submit("r", "denied", "refund", {"amount": 20000})
    hold = gate.submit("r", "edited", "refund", {"amount": 900}).hold
    gate.approve(hold.id, by="dana", args={"amount": 400})
    perform(gate, outside, "r", "edited", "refund", {"amount": 900})
    with gate.run("child", parent="r"):
        gate.submit_group("child", [("a", "refund", {"amount": 1}), ("b", "mail", {})])
        gate.withdraw("child", "a")
    gate.cancel("child", by="dana")
