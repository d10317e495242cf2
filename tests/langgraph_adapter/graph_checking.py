"""Judges a thread's log against its plan. It knows nothing of the gate or the adapter."""

from collections import Counter

ANSWERS = "approve", "edit", "reject", "reuse", "answer"
PARALLEL = "edges", "send"


def faults(root, log):
    """Each as (kind, explanation). The kinds are leak, double, deadlock, lost and wrong."""
    paths = {path[-1].name: path for path in root.walk()}
    starts = Counter(entry.name for entry in log if entry.event == "start")
    return [
        *(("leak", why) for why in _leaks(paths, log)),
        *(("double", f"{name} ran {times} times") for name, times in starts.items() if times > 1),
        *(("deadlock", why) for why in _deadlocks(log)),
        *(("lost", f"{name} never ran") for name in _due(paths, log) if name not in starts),
        *(("wrong", why) for why in _wrongs(log)),
    ]


def _named(log, *events):
    return {entry.name for entry in log if entry.event in events}


def _leaks(paths, log):
    waiting, answers, fences = set(), {}, {}
    for event, name, detail in log:
        if event == "shown":
            waiting.add(name)
        elif event in ANSWERS:
            waiting.discard(name)
            answers[name] = event
        elif event in ("cancel", "timeout"):
            fences[event] = detail
        elif event == "retry":
            del fences["timeout"]
        elif event == "start":
            *above, act = paths[name]
            answer = answers.get(name)
            if act.ruling == "deny":
                yield f"{name} ran though denied"
            if act.ruling == "ask" and answer not in ("approve", "edit"):
                yield f"{name} ran unapproved"
            if detail != (answer == "edit"):
                yield f"{name} ran with other arguments than were approved"
            if waiting:
                yield f"{name} ran while a person was asked about {sorted(waiting)}"
            for fence, under_way in fences.items():
                if name not in under_way:
                    yield f"{name} ran after the {fence}"
            for part, member in zip(above, paths[name][1:], strict=True):
                if part.shape not in (*PARALLEL, "turn"):
                    continue
                if early := [each for each in _first_pauses(part) if each not in answers]:
                    yield f"{name} ran in a step that pauses for {early}"
                is_turn_rejected = any(answers.get(each.name) == "reject" for each in part.parts)
                if is_turn_rejected and member.ruling != "ask":
                    yield f"{name} ran though its turn was rejected"


def _first_pauses(part):
    """The pauses that a part reaches before any effect has to run. Later ones nobody can know."""
    if part.shape == "question" or part.ruling == "ask":
        return [part.name]
    if part.shape == "delegate":  # an effect itself
        return []
    at_once = part.parts if part.shape in (*PARALLEL, "turn") else part.parts[:1]
    return [name for each in at_once for name in _first_pauses(each)]


def _deadlocks(log):
    if not _named(log, "end", "stopped", "error"):
        yield "the graph went on pausing"
    for event, _, detail in log:
        if event == "error":
            yield f"the graph could not go on: {detail}"
        elif event == "end" and detail:
            yield f"the graph ended and left holds open for {detail}"


def _wrongs(log):
    if _named(log, "stopped") and not _named(log, "cancelling"):
        yield "stopped by the cancellation of another thread"
    for name in _named(log, "misdelivered"):
        yield f"{name} got another's answer"
    for name in _named(log, "needless_hold", *([] if _named(log, "timeout") else ["twin"])):
        yield f"{name} was put to a person for no reason"


def _due(paths, log):
    """The acts that had to run.

    A rejection may take down what was under way beside it, and a delegate that a timeout cuts
    short may fail. Either counts only if the caller was told.
    """
    if _named(log, "cancel"):
        return
    rejected, refused = _named(log, "reject"), _named(log, "refused")
    approved, failed = _named(log, "approve", "edit"), failed_by_timeout(log)

    def fell_with_a_rejection(part):
        is_told = part.name in refused and part.name not in approved
        return is_told and any(_are_concurrent(paths[part.name], paths[each]) for each in rejected)

    for name, path in paths.items():
        is_wanted = path[-1].shape == "act" and path[-1].ruling != "deny" and name not in rejected
        is_cut_short = any(each.name in failed for each in path[:-1])
        if is_wanted and not is_cut_short and not any(map(fell_with_a_rejection, path)):
            yield name


def failed_by_timeout(log):
    under_way = {name for entry in log if entry.event == "timeout" for name in entry.detail}
    return under_way & _named(log, "refused")


def _are_concurrent(path, other):
    fork = [mine for mine, theirs in zip(path, other, strict=False) if mine is theirs][-1]
    return fork.shape in (*PARALLEL, "turn")
