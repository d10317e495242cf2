"""Audits what the state machine takes on trust: charges, expiries, grants and who approved."""

from effectgate.core import commands as c
from effectgate.core.table import Answer, Code
from effectgate.engine import controls
from effectgate.engine.book import Book
from effectgate.journal.erasures import ERASED_EDIT
from effectgate.journal.ledger import Record
from effectgate.journal.records import unpack_values


class Terms:
    """Is shown the records in order."""

    def __init__(self, book: Book) -> None:
        self._book = book
        self._controls: dict[str, bytes] = {}

    @property
    def is_frozen(self) -> bool:
        return bool(self._controls.get(controls.FROZEN))

    def are_kept(self, record: Record, edits: dict[tuple[str, str], bytes]) -> bool:
        """`edits` are the arguments that approvers had put in before this record."""
        command, policy = record.command, self._book.policy(record.number)
        match command:
            case c.Submit():
                runs = edits.get((command.run, command.key), record.value)
                charges, hold_time = policy.terms(command.tool, runs)
                due = controls.FROZEN_CHARGES if self.is_frozen else charges
                return (command.charges, command.hold_time) == (due, hold_time)
            case c.Decide() if record.verdict.code is Code.OK:
                return self._had_quorum(record, command, edits.get((command.run, command.key)))
            case c.Grant():
                return any(
                    meter.is_divisible and meter.account(None) == command.charge._replace(amount=1)
                    for meter in policy.tariff.meters
                )
            case c.Commit() if command.txn < 0 and record.verdict.code is Code.OK and record.value:
                keys = (key for key, _ in command.writes)
                self._controls.update(zip(keys, unpack_values(record.value), strict=True))
        return True

    def _had_quorum(self, record: Record, decide: c.Decide, earlier_edit: bytes | None) -> bool:
        slot, edit = record.verdict.subject, record.value or None
        submit, proposed = self._book.submit_of(slot)
        asked = earlier_edit or proposed
        quorum = self._book.policy(record.number).quorum(submit.tool, asked, edit or asked)
        value = self._controls.pop(controls.ballot_key(slot, decide.hold), None)
        if decide.answer is Answer.REJECT:
            return quorum.admits(decide.by)
        earlier = controls.read_ballot(value)
        if earlier and earlier.edit_json == ERASED_EDIT:  # the erasure compared the edits last
            earlier = earlier.with_edit(edit)
        ballot = controls.joined(earlier, decide.answer, edit, decide.by)
        return not quorum.missing(ballot.people) and decide.hold_time == quorum.hold_time
