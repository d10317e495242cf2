"""One transaction's work: what it has read, what it will write, and which calls it made."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, Literal, get_args

from effectgate.client import checks
from effectgate.client.context import Surrounding, open_work
from effectgate.client.deciding import ask
from effectgate.client.leasing import Leases
from effectgate.client.ordering import Turn
from effectgate.client.session import Session, Steps
from effectgate.core import commands as c
from effectgate.core.cells import CELLS, OUTSIDE, TOOLS
from effectgate.core.table import EXCLUDES, Anomaly, Kind, Level
from effectgate.engine import cells, service
from effectgate.engine.engine import Engine
from effectgate.engine.requests import Submission
from effectgate.errors import InvalidValue, Misuse, Refused, Stale
from effectgate.journal.records import call_digest
from effectgate.values import check_id, encode_result
from effectgate.views import Cell, Drift, Reading

LevelName = Literal["L0", "L1", "L2", "L3", "L4"]
Strategy = Literal["serializable", "snapshot", "lease"]
_STRATEGIES = get_args(Strategy)
_LEVELS = {level.name: level for level in Level}


def named(space: str, what: str, name: str) -> str:
    check_id(what, name)
    return space + name


def prefix_named(prefix: str) -> str:
    return CELLS if prefix == "" else named(CELLS, "prefix", prefix)


def encode_value(key: str, value: object) -> bytes:
    try:
        return encode_result(value)
    except InvalidValue as error:
        raise InvalidValue(f"The value for {key!r}{str(error).removeprefix('result')}") from None


def encode_version(version: str | int) -> bytes:
    """As text, so that a row version reads the same from a driver and from a command line."""
    text = str(version) if type(version) is int else version
    check_id("version", text)
    return encode_result(text)


def level_named(name: object) -> Level:
    if not isinstance(name, str) or name not in _LEVELS:
        raise InvalidValue(f"level must be one of {', '.join(_LEVELS)}, not {name!r}")
    return _LEVELS[name]


def premise_of(name: str, is_prefix: bool, snapshot: int | None, reading: Reading) -> c.Read:
    """What a reader rests on. Raises Stale if its snapshot is no longer kept."""
    if reading.cells is None:
        change = Drift("history", "", snapshot or 0, reading.at)
        raise Stale(f"{change}. Run the transaction again.", change=change)
    is_there = not is_prefix and reading.cells[0].exists
    return c.Read(name, reading.cells[0].version if is_there else reading.at, is_prefix)


class Work(Surrounding):
    def __init__(
        self,
        session: Session,
        level: LevelName = "L4",
        strategy: Strategy = "serializable",
        premises: Iterable[Iterable[Any]] = (),
    ) -> None:
        if strategy not in _STRATEGIES:
            raise InvalidValue(
                f"strategy must be one of {', '.join(_STRATEGIES)}, not {strategy!r}"
            )
        self.level, self.strategy = level_named(level), strategy
        self.number = next(session.txn_ids)
        self.reads = (
            {(r.key, r.is_prefix): r for r in checks.premises(premises)} if premises else {}
        )
        if self.reads and strategy == "snapshot":
            # Its writes would be checked against its own snapshot, and could lose an update.
            raise InvalidValue("A snapshot cannot go on from earlier reads. Use another strategy.")
        self.is_over = False
        self._calls_in_progress = self._calls_done = 0
        self._seen: dict[str, Cell] = {}
        self._scans: dict[str, list[Cell]] = {}
        self._writes: dict[str, bytes] = {}  # empty: delete
        self._size = 0
        self._effects: dict[tuple[str, str], None] = {}
        self._first_read: int | None = None
        self._leases = Leases(session, _open_leases)
        self._groups = 0
        self._acts_on: set[str] = set()
        self._turns: dict[Turn, None] = {}
        super().__init__(session)

    def _check_open(self) -> None:
        if self.is_over:
            raise Misuse("This transaction is over. Begin another with gate.memory.transaction().")

    @property
    def _snapshot(self) -> int | None:
        return self._first_read if self.strategy == "snapshot" else None

    def _fetch(self, name: str, is_prefix: bool) -> Steps[list[Cell]]:
        is_cell = name.startswith(CELLS)
        snapshot = self._snapshot if is_cell else None
        query = service.query(cells.read_cells, name, is_prefix, snapshot)
        if self.strategy == "lease" and is_cell:
            [reading] = yield from self._leases.take(name, is_prefix, [query])
        else:
            [reading] = yield [query]
        if isinstance(reading, Misuse):
            raise reading
        self._note(premise_of(name, is_prefix, snapshot, reading))
        if self._first_read is None:
            self._first_read = reading.at
        return reading.cells or []

    def _note(self, read: c.Read) -> None:
        if len(self.reads) >= cells.MAX_CELLS:
            raise InvalidValue(
                f"A transaction makes at most {cells.MAX_CELLS:,} reads. Use a scan."
            )
        self.reads.setdefault((read.key, read.is_prefix), read)

    def read(self, key: str) -> Steps[Cell]:
        """A cell with its version, as this transaction sees it. It may be absent."""
        return self._read(named(CELLS, "key", key))

    def _read(self, name: str) -> Steps[Cell]:
        self._check_open()
        if name in self._writes:
            return self._own(name)
        if name not in self._seen:
            [cell] = yield from self._fetch(name, False)
            self._seen.setdefault(name, cell)
        return self._seen[name]

    def guess(self, key: str) -> Cell | None:
        """A read that costs no trip to the engine, and may be out of date. The commit will tell."""
        name, engine = named(CELLS, "key", key), self.session.engine
        if not isinstance(engine, Engine) or (cell := engine.peek(name)) is None:
            return None
        self.reads[name, False] = c.Read(name, cell.version)
        return cell

    def _own(self, name: str) -> Cell:
        return Cell(name[1:], self._writes[name] or None, 0, cells.txn_name(self.number))

    def get(self, key: str, default: Any = None) -> Steps[Any]:
        """A cell's value, or `default` if it is absent."""
        cell = yield from self.read(key)
        return cell.value if cell.exists else default

    def read_all(self, prefix: str = "") -> Steps[list[Cell]]:
        """The cells whose keys begin with `prefix`, in the order of their keys."""
        self._check_open()
        name = prefix_named(prefix)
        if name not in self._scans:
            self._scans[name] = yield from self._fetch(name, True)
        seen = self._seen
        for cell in self._scans[name]:
            seen.setdefault(CELLS + cell.key, cell)
        found = {key: cell for key, cell in seen.items() if key.startswith(name)}
        found |= {key: self._own(key) for key in self._writes if key.startswith(name)}
        return [found[key] for key in sorted(found) if found[key].exists]

    def scan(self, prefix: str = "") -> Steps[dict[str, Any]]:
        """The values whose keys begin with `prefix`, in the order of their keys."""
        return {cell.key: cell.value for cell in (yield from self.read_all(prefix))}

    def tool(self, name: str) -> Steps[Any]:
        """A registered tool's schema, or None. At L4 the transaction rests on it."""
        return (yield from self._read(named(TOOLS, "the tool's name", name))).value

    def tools(self) -> Steps[dict[str, Any]]:
        """Every registered tool's schema. At L4 the transaction rests on each of them."""
        self._check_open()
        found = (yield from ask(cells.read_cells, TOOLS, True, None)).cells or []
        for cell in found:
            self._note(c.Read(TOOLS + cell.key, cell.version))
        return {cell.key: cell.value for cell in found}

    def rest_on(self, name: str, version: str | int) -> Steps[None]:
        """Rest on something kept elsewhere, as of an ETag or a row version. See `memory.report`."""
        key, value = named(OUTSIDE, "name", name), encode_version(version)
        self._check_open()
        # Naming a version never replaces a reported one: a slow reader would hide the change.
        yield from ask(cells.declare, {key: value}, True)
        if (cell := (yield from self._read(key))).value_json != value:
            # Kept as a premise that has failed, in case the caller carries on.
            self.reads[key, False] = c.Read(key, 0)
            raise Stale(
                f"{name!r} was read at version {version!r}, and was last named or reported at"
                f" {cell.value!r}. Read it again, or if yours is the newer, report it first.",
                change=Drift("outside", name, 0, cell.version),
            )

    def write(self, key: str, value: bytes) -> None:
        self._check_open()
        name = named(CELLS, "key", key)
        earlier = self._writes.get(name)
        size = self._size + len(value) + (len(name) if earlier is None else -len(earlier))
        if size > cells.MAX_VALUE_BYTES or len(self._writes) + (earlier is None) > cells.MAX_CELLS:
            raise InvalidValue(
                f"A transaction writes at most {cells.MAX_CELLS:,} cells and"
                f" {cells.MAX_VALUE_BYTES >> 20} MiB. Split it."
            )
        self._writes[name], self._size = value, size

    def premises(self) -> tuple[c.Read, ...]:
        level = self.level
        if not EXCLUDES[level, Anomaly.STALE_GENERATION]:
            return ()
        tools = EXCLUDES[level, Anomaly.PHANTOM_TOOL]
        return tuple(r for r in list(self.reads.values()) if tools or not r.key.startswith(TOOLS))

    def begin_call(self, tool: str, turn: Turn) -> list[Turn]:
        self._calls_in_progress += 1
        # It was planned with its tool as that stood when the reading began.
        if self._first_read is not None:
            self.reads.setdefault((TOOLS + tool, False), c.Read(TOOLS + tool, self._first_read))
        if not EXCLUDES[self.level, Anomaly.REORDERING]:
            return []
        self._turns[turn] = None
        return list(takewhile(lambda each: each is not turn, list(self._turns)))

    def propose(self, request: Submission) -> None:
        request.premises += self.premises()
        self._effects[request.run, request.key] = None
        if request.group is None and EXCLUDES[self.level, Anomaly.REORDERING]:
            request.group = f"{cells.txn_name(self.number)}-{self._groups}"

    def before_submit(self, request: Submission) -> Steps[None]:
        """Wait for a transaction that is acting on the same thing, and has yet to commit.

        That is one which made the same call, or called after writing a cell that both have read.
        """
        if self.is_over or not any(not read.key.startswith(TOOLS) for read in self.premises()):
            return
        if (yield from ask(service.kind_of, request.tool, request.args, request.kind)) is Kind.ONCE:
            marked = [name for name in self._writes if name in self._seen]
            call = [call_digest(request.tool, request.args)[:16].hex()]
            call = yield from ask(service.conceal, request.run, [request.tool], call)
            things = [*call, *(call_digest(name, b"").hex() for name in marked)]
            for name in sorted({f"{TOOLS}\0{thing}" for thing in things} - self._acts_on):
                yield from self._leases.take(name, False)
                self._acts_on.add(name)

    def end_call(self, turn: Turn, error: BaseException | None) -> None:
        turn.is_asking, is_refused = False, isinstance(error, Refused)
        if error is None or is_refused:
            self._turns.pop(turn, None)
        self._calls_in_progress -= 1
        self._calls_done += error is None
        # A rejection takes its group with it. What the program does about it is judged afresh.
        self._groups += is_refused and not self._calls_in_progress

    def commit(self) -> Steps[None]:
        """Commit, or raise Stale and write nothing."""
        self._check_open()
        self.is_over = True
        if not (self.reads or self._writes or self._effects):
            return (yield from self.abort())
        scope, body = self.scope, self.body
        # A body that is already running may record what it did, even after a cancel.
        attempt = None if scope is None or body is not None else scope.attempt
        command = c.Commit(
            self.number, self.level, tuple(self.reads.values()),
            tuple((name, bool(value)) for name, value in self._writes.items()),
            self._snapshot, self._leases.holder, tuple(self._effects),
            attempt.run if attempt else None, attempt.id if attempt else None,
            (body.run, body.key) if body else None,
        )  # fmt: skip
        failure = "did not commit, and wrote nothing"
        if self._calls_done:
            failure += f" (calls in it that have run, and stay done: {self._calls_done})"
        try:
            query = service.query(cells.commit, command, [*self._writes.values()])
            yield from self._leases.insist(query, [*self._writes], failure)
        except BaseException:
            self.abandon()
            raise
        self._leases.have_ended()  # with the commit

    def abort(self) -> Steps[None]:
        """End without writing. Effects that have run stay done."""
        self.is_over = True
        return self._leases.release()

    def abandon(self) -> None:
        """As `abort`, where waiting is not possible: the leases go in the background."""
        self.is_over = True
        self._leases.abandon()


def _open_leases() -> Iterator[Leases]:
    return (work._leases for work in open_work.get() if isinstance(work, Work))
