"""An agent's calls: proposing them, performing them and reporting."""

from effectgate.client import limiting, reporting, submitting
from effectgate.client.work import Work
from effectgate.core import commands as c
from effectgate.errors import NotPerformed
from effectgate.views import Attempt, Call, Permit, Premise, Verdict
from verification.simulator import claiming, storing
from verification.simulator.board import CELLS, PARENTS, Board, Job
from verification.simulator.history import Event
from verification.simulator.processes import Process
from verification.simulator.rules import HOLD_TIME, SECOND

TOOLS = (
    "pay",
    "pay",
    "pay",
    "mail",
    "mail",
    "note",
    "note",
    "look",
    "sync",
    "wire",
    "test",
    "deploy",
)
_AMOUNTS = 30, 30, 50, 70, 70, 95


class Caller:
    """Makes calls in one run: in an attempt that it has opened, or else in its process's own."""

    def __init__(self, process: Process, board: Board, tools: list[str]) -> None:
        self.process, self.board, self._tools = process, board, tools
        self._world, self._random = process.world, process.world.random
        self.run = self._random.choice(board.runs)
        self._attempt: Attempt | None = None

    async def enter(self) -> None:
        process, outer, chance = self.process, self._attempt, self._world.chance
        if outer is not None and chance(0.7):
            self._attempt = None
            await process.do(reporting.end_attempt(process, outer, clean=chance(0.6)))
            outer = None
        run, timeout = self._random.choice(self.board.runs), 4 if chance(0.15) else None
        self._attempt = await process.do(
            reporting.open_attempt(process, run, parent=PARENTS[run], timeout=timeout, outer=outer)
        )
        self.run = run
        if PARENTS[run] and "mail" in self._tools and chance(0.5):
            await process.do(limiting.grant(run, {"mails": self._random.choice("12")}))

    def _new_job(self, tool: str, reads: str | None = None) -> Job:
        board, choice = self.board, self._random.choice
        job = Job(self.run, f"k{len(board.jobs)}", tool, 1, reads=reads)
        if tool in ("pay", "ship"):
            job = job._replace(amount=choice(_AMOUNTS))
        elif tool in ("mail", "edit", "alter"):
            job = job._replace(amount=len(board.jobs))  # so that it is nobody's twin
        if tool in ("pay", "note") and reads is None and self._world.chance(0.25):
            job = job._replace(key=f"{tool}-{job.amount}", business=True)
        board.jobs.append(job)
        board.unfinished.append(job)
        return job

    async def call(self) -> None:
        tool = self._random.choice(self._tools)
        if tool == "deploy" and self._world.chance(0.7):
            await self._submit(self._new_job("test"))
        await self._submit(self._new_job(tool))

    async def call_on_premises(self) -> None:
        tool, reads = self._random.choice(("pay", "ship")), self._random.choice((*CELLS, "x/"))
        await self._submit(self._new_job(tool, reads))

    async def call_under_claim(self) -> None:
        await (
            self._submit(self._new_job("edit")) if self.board.intents else claiming.declare(self)
        )

    async def call_to_change(self) -> None:
        await self._submit(self._new_job("alter"))

    async def call_again(self) -> None:
        board = self.board
        if not board.jobs:
            return await self.call()
        jobs = board.unfinished if board.unfinished and self._world.chance(0.75) else board.jobs
        job = board.promising.pop(0) if board.promising else self._random.choice(jobs)
        if self._world.chance(0.07):
            job = job._replace(amount=40)  # what an approver edits to, and otherwise a mismatch
        elif job.business and self._world.chance(0.5):
            job = job._replace(run=self.run)
        return await self._submit(job)

    async def call_as_group(self) -> None:
        process, random = self.process, self._random
        jobs = [
            self._new_job(random.choice(self._tools), "y" if self._world.chance(0.15) else None)
            for _ in range(random.choice((2, 2, 3)))
        ]
        calls = [
            Call(j.key, j.tool, {"amount": j.amount}, None, j.business, (), await self._premises(j))
            for j in jobs
        ]
        await process.do(submitting.submit_group(process, self.run, calls, attempt=self._attempt))
        for job in jobs if self._world.chance(0.6) else reversed(jobs):
            await self._submit(job)

    async def _premises(self, job: Job) -> tuple[Premise, ...]:
        if job.reads is None or job.tool == "look":
            return ()
        work = Work(self.process)
        await self.process.do(storing.read(work, job.reads))
        if job.tool == "ship":
            await self.process.do(work.tool("ship"))
        return work.premises()

    async def _submit(self, job: Job) -> None:
        process, board = self.process, self.board
        claim: c.Claim | None = claiming.some_claim(self) if job.tool == "edit" else None
        verdict: Verdict = await process.do(
            submitting.submit(
                process, job.run, job.key, job.tool, {"amount": job.amount}, attempt=self._attempt,
                business=job.business, premises=await self._premises(job), claim=claim,
                wait=2 if self._world.chance(0.08) else 0,
            )
        )  # fmt: skip
        if verdict.hold is not None and verdict.hold.id not in [hold.id for hold in board.holds]:
            board.holds.append(verdict.hold)
            if self._world.chance(0.5):  # to see what has become of it
                self._world.after(HOLD_TIME / SECOND, lambda: board.promising.append(job))
        if verdict.reason == "fenced":
            self._attempt = None
        is_final = verdict.kind in ("replayed", "refused") and verdict.reason != "stale"
        if is_final and job in board.unfinished:
            board.unfinished.remove(job)
        if verdict.permit is not None:
            await self._use(job, verdict.permit)

    async def _use(self, job: Job, permit: Permit) -> None:
        process, world, lot = self.process, self._world, self._random.random()
        await self._dawdle("between permit and effect")
        if lot < 0.18:
            self.board.promising.append(job)
        if lot < 0.1:
            await process.do(reporting.pause(process, permit))
            return
        if lot < 0.18:
            await process.do(reporting.fail(process, permit, NotPerformed()))
            return
        if lot > 0.95:  # it cannot tell that nothing was sent
            await process.do(reporting.fail(process, permit, ConnectionError()))
            return
        if job.tool == "alter":
            await storing.apply(self, permit)
        fields = {"name": (permit.run, permit.key), "permit": permit.number, "args": permit.args}
        world.history.append(Event("perform", fields))
        self.board.performed.add((permit.run, permit.key, permit.number))
        await self._dawdle("between effect and report")
        if lot < 0.38:
            await process.do(
                reporting.fail(process, permit, TimeoutError() if lot < 0.28 else "no")
            )
            return
        await process.do(reporting.finish(process, permit, self._random.randrange(1000)))
        if job in self.board.unfinished:
            self.board.unfinished.remove(job)
        if job.business and world.chance(0.7):
            await self._submit(job._replace(run=self._random.choice(self.board.runs)))

    async def _dawdle(self, where: str) -> None:
        if self._world.strikes(0.03):
            self._world.note(f"client crashes {where}", self.process.name)
            self._world.after(0, self.process.kill)
        elif self._world.strikes(0.02):
            self._world.note(f"client freezes {where}", self.process.name)
            self.process.freeze()
        await self.process.sleep(0.01 + self._random.random() ** 4 * 3)
