"""Tables of `decide`: the events so far, and the one that must come next.

A row lists only what comes from outside. Between those, whatever the core decides is appended, as a runner does.
"""

from datetime import UTC, datetime, timedelta
from operator import attrgetter

import pytest

from clawbus_common.events.base import OWNER, Address, Origin, Sender
from clawbus_common.events.channel import AGENT_CHANNEL, BackgroundCommand, Occasion, SentFile, TurnOptions
from clawbus_common.events.codec import Record
from clawbus_common.events.exits import ExitIgnored
from clawbus_common.events.files import FilesCollected
from clawbus_common.events.grants import Grant
from clawbus_common.events.messages import (
    Aside,
    Cancellation,
    CommandExit,
    DelegatedTask,
    Delegation,
    Pipeline,
    PipelineStep,
    ScheduledTask,
    UserMessage,
    WorkReport,
)
from clawbus_common.events.session import (
    CompactionSettings,
    ContextLoaded,
    ModelFailed,
    ModelResponded,
    ModelSpec,
    PromptChanged,
    ReplyForwarded,
    RequestAbandoned,
    Settings,
    SettingsChanged,
    ToolCall,
    ToolFinished,
)
from clawbus_common.events.steering import ApprovalNeeded, CommandAnswered, TimerFired
from clawbus_common.events.work import WorkBegan
from clawbus_runner.core.decide import decide
from clawbus_runner.core.evolve import evolve
from clawbus_runner.core.state import State
from clawbus_runner.core.waking import MOST_WAKES

NOW = datetime(2026, 1, 1, tzinfo=UTC)
LATER = NOW + timedelta(hours=1)
KEY, CHILD = "agent:main:main", "agent:main:subagent:w1"
CHAT = Address(channel="chat", chat="1")
MODELS = tuple(ModelSpec(ref=ref, context_window=2000, max_tokens=100) for ref in ("a/first", "b/second"))
SETTINGS = Settings(models=MODELS, max_steps=8)


def message(id_="m1", kind=UserMessage, **fields):
    plain = {"session_key": KEY, "agent_id": "main", "reply_to": CHAT, "sender": Sender(id="1")}
    return kind(**plain | {"id": id_, "heading": "Thu 2026-01-01", "text": f"text of {id_}"} | fields)


def command(name, **fields):
    return message(name, text=f"/{name}", command=name, **fields)


def loaded(turn="t1", **settings):
    return [
        SettingsChanged(settings=SETTINGS.model_copy(update=settings)),
        PromptChanged(size="full", system="system", tools=({"name": "read"},)),
        ContextLoaded(request=turn),
    ]


def says(text, step="t1.s1", **fields):
    return ModelResponded(request=step, model="a/first", text=text, **fields)


def calls(*names, step="t1.s1", text=""):
    made = [
        ToolCall(id=f"{step}.c{index}", provider_id=f"p{index}", name=name, arguments='{"path": "a"}')
        for index, name in enumerate(names)
    ]
    return says(text, step, calls=made)


def fails(fault, step="t1.s1", model="a/first", **fields):
    return ModelFailed(request=step, model=model, fault=fault, reason=f"{fault} reason", **fields)


def result(call="t1.s1.c0", outcome="ok"):
    return ToolFinished(request=call, provider_id="p0", name="read", outcome=outcome, text="contents")


def steps(count, outcome="ok"):
    return [
        event
        for step in range(1, count + 1)
        for event in (calls("read", step=f"t1.s{step}"), result(f"t1.s{step}.c0", outcome))
    ]


def sent(*requests):
    return [ReplyForwarded(request=request) for request in requests]


def answered(name, **fields):
    return CommandAnswered(request=f"command:{name}", text="Done.", **fields)


def report(text="The result.", **fields):
    return message("report:w1", WorkReport, work="w1", text=text, **{"failed": False} | fields)


def delegates(**fields):
    task = message(
        "w1",
        DelegatedTask,
        session_key=CHILD,
        reply_to=Address(channel=AGENT_CHANNEL, account="w1", chat=KEY),
        delegation=Delegation(kind="subagent", depth=1, root_chat=CHAT, root_message="m1"),
        parent=KEY,
    )
    began = WorkBegan(request="t1.s1.c0", message=task, label="a task", deadline=LATER, **fields)
    return [calls("sessions_spawn"), began, *sent("post:w1")]


HTTP = [message(), *loaded()]
CHATTING = [message(queue_mode="steer"), *loaded()]
NEEDS_APPROVAL = ApprovalNeeded(request="t1.s1.c0", code="abc", grant=Grant(), question="Run?", expires=LATER)
ASKED = [*CHATTING, calls("exec"), NEEDS_APPROVAL, *sent("question:abc:9")]
DELEGATED = [*HTTP, *delegates(), says("I have asked.", "t1.s2"), *sent("t1.reply")]
PIPELINE = Pipeline(name="edit", steps=(PipelineStep(agent_id="writer"),), step_seconds=60)
COMPACTION = CompactionSettings(keep_recent_tokens=100, timeout_seconds=1, flush=False)
LONG_CHAT = [message(text="word " * 1600), *loaded(), says("Noted."), *sent("t1.reply"), message("m2")]
JOB = TurnOptions(occasion=Occasion(kind="job"))


def ends(text, failure=None, **fields):
    return {"type": "turn.ended", "reply.text": text, "reply.failure": failure, **fields}


def asks(model="a/first", **fields):
    return {"type": "model.requested", "model": model, **fields}


# Each row: the events from outside, and all that the core decides after the last of them.
TURNS = {
    "a message starts a turn": ([message()], [{"type": "turn.started", "id": "t1", "messages": ("m1",)}]),
    "an aside starts none": ([message(kind=Aside)], []),
    "a repeated message starts none": ([*HTTP, says("Hi."), *sent("t1.reply"), message()], []),
    "a loaded context asks the primary": (HTTP, [asks(id="t1.s1", purpose="answer")]),
    "a context with a problem refuses": (
        [message(), ContextLoaded(request="t1", problem="No such agent.")],
        [ends("No such agent.", "refused", set_aside=True)],
    ),
    "an answer ends the turn": ([*HTTP, says("Hi.")], [ends("Hi.", **{"reply.in_reply_to": ("m1",)})]),
    "a cut answer says so": (
        [*HTTP, says("Hi", cut_short=True)],
        [ends("Hi\n\n[Cut off at the model's maxTokens.]")],
    ),
    "a person is told of silence": ([*HTTP, says("NO_REPLY")], [ends("(Nothing to add.)")]),
    "in their language": (
        [message(language="zh"), *loaded(), says("NO_REPLY")],
        [ends("（没有要补充的。）")],
    ),
    "a job may be silent": (
        [message(kind=ScheduledTask, options=JOB), *loaded(), says("NO_REPLY")],
        [ends("")],
    ),
    "the next turn waits for the reply to be sent": ([*HTTP, says("Hi."), message("m2")], []),
    "and then starts": (
        [*HTTP, says("Hi."), message("m2"), *sent("t1.reply")],
        [{"type": "turn.started", "id": "t2", "messages": ("m2",), "fresh": False}],
    ),
    "a stale session starts fresh": (
        [*HTTP, says("Hi."), *sent("t1.reply"), message("m2", reset_before=LATER)],
        [{"type": "turn.started", "fresh": True}],
    ),
    "an abandoned request fails the turn": (
        [*HTTP, RequestAbandoned(request="t1.s1", reason="It crashed.")],
        [ends("It crashed.", "crash", set_aside=True)],
    ),
}

MODEL_FAILURES = {
    "an outage tries the fallback at once": ([*HTTP, fails("transient")], [asks("b/second", wait_seconds=0)]),
    "a second try waits": (
        [*HTTP, fails("transient"), fails("transient", "t1.s2", "b/second")],
        [asks(wait_seconds=0.5)],
    ),
    "a long delay is waited out last": (
        [*HTTP, fails("transient", retry_after=30), fails("unusable", "t1.s2", "b/second")],
        [asks(wait_seconds=30)],
    ),
    "a blank answer counts as an outage": ([*HTTP, says(" ")], [asks("b/second")]),
    "with no model left, each reason is given": (
        [*HTTP, fails("unusable"), fails("unusable", "t1.s2", "b/second")],
        [
            ends(
                "No model could answer.\na/first: unusable reason\nb/second: unusable reason",
                "model",
                set_aside=False,
            )
        ],
    ),
    "a request that all reject leaves the history": (
        [*HTTP, fails("rejected"), fails("rejected", "t1.s2", "b/second")],
        [{"type": "turn.ended", "set_aside": True}],
    ),
    "a spent budget tries no fallback": ([*HTTP, fails("budget")], [ends("budget reason", "budget")]),
    "unless it is marked as cheaper": (
        [message(), *loaded(cheaper=("b/second",)), fails("budget")],
        [asks("b/second")],
    ),
}

TOOLS = {
    "reads run together": (
        [*HTTP, calls("read", "read")],
        [{"type": "tool.requested", "id": "t1.s1.c0"}, {"type": "tool.requested", "id": "t1.s1.c1"}],
    ),
    "a read waits for a write to its file": ([*HTTP, calls("write", "read")], [{"name": "write"}]),
    "the model waits for every result": ([*HTTP, calls("read", "read"), result()], []),
    "the last result asks it again": ([*HTTP, *steps(1)], [asks(id="t1.s2")]),
    "a chat gets a remark before the tool runs": (
        [*CHATTING, calls("read", text="It opens at nine.")],
        [{"type": "reply.requested", "reply.text": "It opens at nine."}],
    ),
    "another caller gets it with the answer": (
        [*HTTP, calls("read", text="It opens at nine."), result(), says("Saved.", "t1.s2")],
        [ends("It opens at nine.\n\nSaved.")],
    ),
    "the steps run out": ([message(), *loaded(max_steps=2), *steps(2)], [{"reply.failure": "limit"}]),
    "four repeats go on": ([*HTTP, *steps(4)], [asks()]),
    "five are a loop": ([*HTTP, *steps(5)], [{"reply.failure": "limit"}]),
    "three crashed steps give up": ([*HTTP, *steps(3, "unknown")], [{"reply.failure": "crash"}]),
}

APPROVALS = {
    "the owner is asked": (ASKED[:-1], [{"type": "reply.requested", "reply.approval": "abc"}]),
    "the request gets a timer": (ASKED, [{"type": "timer.set", "purpose": "approval", "due": LATER}]),
    "a yes runs the call": (
        [*ASKED, command("approve"), answered("approve", verdict=("abc", "once")), *sent("reply:approve")],
        [{"type": "tool.requested", "id": "t1.s1.c0"}],
    ),
    "a no skips it": (
        [*ASKED, command("approve"), answered("approve", verdict=("abc", "deny")), *sent("reply:approve")],
        [{"type": "tool.finished", "outcome": "skipped"}, asks()],
    ),
    "so does the timer": (
        [*ASKED, TimerFired(request="t1.s1.c0.expiry")],
        [{"type": "tool.finished", "outcome": "skipped"}, asks()],
    ),
    "another message ends the turn": (
        [*ASKED, message("m2", queue_mode="steer")],
        [{"type": "tool.finished", "outcome": "skipped"}, {"type": "turn.ended", "reply.failure": None}],
    ),
}

STEERING = {
    "a correction joins after the tools": (
        [*CHATTING, calls("read"), message("m2", queue_mode="steer"), result()],
        [{"type": "turn.steered", "messages": ("m2",)}, asks()],
    ),
    "a follow-up does not": (
        [*CHATTING, calls("read"), message("m2", queue_mode="followup"), result()],
        [asks()],
    ),
    "an interruption ends the turn": ([*CHATTING, message("m2", queue_mode="interrupt")], [ends("")]),
    "collected messages share a turn": (
        [
            *HTTP,
            *(message(id_, queue_mode="collect") for id_ in ("m2", "m3")),
            says("Hi."),
            *sent("t1.reply"),
        ],
        [{"type": "turn.started", "messages": ("m2", "m3")}],
    ),
    "/stop passes the running turn": ([*HTTP, command("stop")], [{"type": "command.requested"}]),
    "/new waits for it": ([*HTTP, command("new")], []),
    "a stopped caller is told": (
        [*HTTP, command("stop"), answered("stop", effect="stop"), *sent("reply:stop")],
        [ends("This was stopped before it had an answer.", "stopped")],
    ),
    "a cancellation stops its message": (
        [*HTTP, command("stop", kind=Cancellation, cancels="m1"), answered("stop")],
        [{"type": "turn.ended", "reply.failure": "stopped"}],
    ),
    "and no other": ([*HTTP, command("stop", kind=Cancellation, cancels="m0"), answered("stop")], []),
    "an abandoned command is refused": (
        [command("status"), RequestAbandoned(request="command:status", reason="It crashed.")],
        [{"type": "reply.requested", "reply.failure": "refused"}],
    ),
}

DELEGATION = {
    "a task is posted first": ([*HTTP, *delegates()[:-1]], [{"type": "post.requested", "message.id": "w1"}]),
    "then it gets a deadline, and the call returns": (
        [*HTTP, *delegates()],
        [{"type": "timer.set", "purpose": "deadline", "work": "w1"}, {"type": "tool.finished"}, asks()],
    ),
    "a call that waits has the report as its result": (
        [*HTTP, *delegates(wait_until=LATER), report()],
        [{"type": "tool.finished", "text": "The result.", "reports": "w1"}, asks()],
    ),
    "a caller who takes one answer waits": (DELEGATED[:-1], [{"type": "turn.ended", "held": True}]),
    "a chat does not": (
        [*CHATTING, *delegates(), says("I have asked.", "t1.s2")],
        [ends("I have asked.", held=False)],
    ),
    "a report starts a turn": (
        [*DELEGATED, report()],
        [{"type": "turn.started", "messages": ("report:w1",)}],
    ),
    "which answers the first message": (
        [*DELEGATED, report(), *loaded("t2"), says("Here it is.", "t2.s1")],
        [ends("Here it is.", held=False, **{"reply.id": "reply:report:w1", "reply.in_reply_to": ("m1",)})],
    ),
    "a report that nobody waits for is ignored": ([report()], []),
    "the deadline fails the work, and stops its session": (
        [*DELEGATED, TimerFired(request="work:w1:deadline")],
        [{"kind": "report", "failed": True}, {"type": "post.requested", "message.cancels": "w1"}],
    ),
    "a pipeline asks no model": (
        [message(pipeline=PIPELINE), *loaded()],
        [{"type": "work.began", "message.agent_id": "writer"}, {"type": "post.requested"}],
    ),
}

COMPACTING = {
    "a crowded history is summarised": (
        [*LONG_CHAT, *loaded("t2", compaction=COMPACTION)],
        [asks(purpose="summary")],
    ),
    "after the agent has saved its notes": (
        [*LONG_CHAT, *loaded("t2", compaction=COMPACTION.model_copy(update={"flush": True}))],
        [{"type": "note.added", "kind": "flush"}, asks(purpose="flush")],
    ),
    "the summary replaces it": (
        [*LONG_CHAT, *loaded("t2", compaction=COMPACTION), says("In short.", "t2.s1", purpose="summary")],
        [{"type": "history.compacted"}, asks(purpose="answer")],
    ),
    "with no summaries, it is dropped": (
        [*LONG_CHAT, *loaded("t2")],
        [{"type": "history.compacted"}, asks()],
    ),
    "/compact with no history says so": (
        [command("compact"), *loaded()],
        [ends("There is nothing to compact, or no model here that can summarise.")],
    ),
}

PAGE = SentFile(kind="document", name="page.html", blob="session.test/1")
NAMED = [*CHATTING, says("Here.\nMEDIA:page.html")]
TASK = delegates()[1].message
ASKED_FOR_RESULTS = TASK.model_copy(update={"options": TurnOptions(wants_results=True)})


def collected(turn="t1", **fields):
    return FilesCollected(request=f"{turn}.files", **fields)


def collects(*paths):
    return {"type": "files.requested", "paths": paths}


FILES = {
    "a named file is collected before the turn ends": (NAMED, [collects("page.html")]),
    "it goes with the reply, and its line does not": (
        [*NAMED, collected(files=(PAGE,))],
        [ends("Here.", **{"reply.files": (PAGE,)})],
    ),
    "one that cannot be sent is mentioned": (
        [*NAMED, collected(unsent=("Not sent.",))],
        [ends("Here.\n\nNot sent.")],
    ),
    "a file alone is an answer": ([*HTTP, says("MEDIA:page.html"), collected(files=(PAGE,))], [ends("")]),
    "a line in a code block is text": (
        [*HTTP, says("```\nMEDIA:a.txt\n```")],
        [ends("```\nMEDIA:a.txt\n```")],
    ),
    "a file named beside a call waits for the turn's end": (
        [*HTTP, calls("write", text="MEDIA:a.txt"), result(), says("Done.", "t1.s2")],
        [collects("a.txt")],
    ),
    "a held answer keeps its files for the last one": (
        [
            *HTTP,
            *delegates(),
            says("MEDIA:a.txt", "t1.s2"),
            *sent("t1.reply"),
            report(),
            *loaded("t2"),
            says("MEDIA:b.txt", "t2.s1"),
        ],
        [collects("a.txt", "b.txt")],
    ),
    "/stop does not wait for files": (
        [*NAMED, command("stop"), answered("stop", effect="stop"), *sent("reply:stop")],
        [ends("", **{"reply.files": ()})],
    ),
    "a report that names nothing gets what the work made": (
        [ASKED_FOR_RESULTS, *loaded(), *steps(1), says("Done.", "t1.s2")],
        [collects()],
    ),
    "unless no tool has run": ([ASKED_FOR_RESULTS, *loaded(), says("Done.")], [ends("Done.")]),
}


def starts(job="b1", turn="t1"):
    begun = result(f"{turn}.s1.c0").model_copy(update={"watched": (job,)})
    return [calls("exec", step=f"{turn}.s1"), begun]


def leaves_running(job="b1", turn="t1"):
    return [*starts(job, turn), says("Started.", f"{turn}.s2"), *sent(f"{turn}.reply")]


def exits(job="b1"):
    return message(f"exit:{job}", CommandExit, request=f"exit:{job}", asked_at=NOW, queue_mode="steer")


def wakes(*jobs):
    return {"type": "turn.started", "messages": tuple(f"exit:{job}" for job in jobs)}


RUNNING = [*CHATTING, *leaves_running()]
POLLING = [*CHATTING, *starts(), calls("process", step="t1.s2")]
SEEN = result("t1.s2.c0").model_copy(update={"ended": ("b1",)})
CHILDS_COMMAND = BackgroundCommand(id="b1", session_key=CHILD)
WOKEN_AGAIN_AND_AGAIN = [
    event
    for n in range(1, MOST_WAKES + 1)
    for event in (exits(f"b{n}"), *loaded(f"t{n + 1}"), *leaves_running(f"b{n + 1}", f"t{n + 1}"))
]

WAKING = {
    "a background command is waited for": (
        [*CHATTING, *starts()],
        [{"type": "exit.awaited", "command.id": "b1"}, asks()],
    ),
    "its end starts a turn": ([*RUNNING, exits()], [wakes("b1")]),
    "which may keep silent": ([*RUNNING, exits(), *loaded("t2"), says("NO_REPLY", "t2.s1")], [ends("")]),
    "and is the only one": (
        [*RUNNING, exits(), *loaded("t2"), says("Built.", "t2.s1"), *sent("t2.reply")],
        [],
    ),
    "an end that is no news starts none": ([*RUNNING, ExitIgnored(request="exit:b1")], []),
    "an end waits for the running turn": (
        [*POLLING, exits(), result("t1.s2.c0"), says("Later.", "t1.s3"), *sent("t1.reply")],
        [wakes("b1")],
    ),
    "and is dropped if that turn sees it": (
        [*POLLING, exits(), SEEN, says("Built.", "t1.s3"), *sent("t1.reply")],
        [],
    ),
    "an end withdraws no request for approval": (
        [
            *POLLING,
            NEEDS_APPROVAL.model_copy(update={"request": "t1.s2.c0"}),
            *sent("question:abc:14"),
            exits(),
        ],
        [],
    ),
    "/stop drops an end that has come": (
        [
            *POLLING,
            exits(),
            command("stop"),
            answered("stop", effect="stop"),
            *sent("reply:stop", "t1.reply"),
        ],
        [],
    ),
    "so does a /new that waited": (
        [
            *POLLING,
            exits(),
            command("new"),
            SEEN.model_copy(update={"ended": ()}),
            says("Later.", "t1.s3"),
            *sent("t1.reply"),
            answered("new", effect="reset"),
            *sent("reply:new"),
        ],
        [],
    ),
    "a sub-agent does not wait for its command": ([TASK, *loaded(), *starts()], [asks()]),
    "but hands it up with its report": (
        [TASK, *loaded(), *starts(), says("Started.", "t1.s2")],
        [ends("Started.", commands=(CHILDS_COMMAND,))],
    ),
    "and the parent waits for it": (
        [*DELEGATED, report(commands=(CHILDS_COMMAND,))],
        [{"type": "exit.awaited", "command": CHILDS_COMMAND}, {"type": "turn.started"}],
    ),
    "unless it no longer wants the work": ([report(commands=(CHILDS_COMMAND,))], []),
    "the last wake's command is not waited for": ([*RUNNING, *WOKEN_AGAIN_AND_AGAIN[:-2]], [asks()]),
}

ROWS = TURNS | MODEL_FAILURES | TOOLS | APPROVALS | STEERING | DELEGATION | COMPACTING | FILES | WAKING


def append(state, event):
    return evolve(
        state, Record(state.head + 1, "session.test", NOW, Origin(cause="m1", audience=OWNER), None, event)
    )


@pytest.mark.parametrize(("events", "expected"), ROWS.values(), ids=ROWS)
def test_decide(events, expected):
    state = State()
    for event in events:
        state, decided = append(state, event), []
        while decision := decide(state):
            decided.append(decision.event)
            state = append(state, decision.event)
    assert len(decided) == len(expected), [event.type for event in decided]
    for event, fields in zip(decided, expected, strict=True):
        assert {path: attrgetter(path)(event) for path in fields} == fields
