"""The events, grouped as code matches on them."""

from clawbus_common.events import exits, files, forks, history, imports, messages, session, steering, work

Request = (
    session.TurnStarted
    | session.ModelRequested
    | session.ToolRequested
    | session.TurnEnded
    | steering.CommandRequested
    | steering.ReplyRequested
    | steering.TimerSet
    | work.PostRequested
    | files.FilesRequested
    | exits.ExitAwaited
)
"""What the core decides on and a runner performs."""

HistoryChange = history.NoteAdded | history.FlushEnded | history.ResultsPruned | history.Compacted

TurnResult = (
    session.ContextLoaded
    | session.ModelResponded
    | session.ModelFailed
    | session.ToolFinished
    | steering.ApprovalNeeded
    | steering.TimerFired
    | files.FilesCollected
)

NonMessageEvent = (
    Request
    | HistoryChange
    | TurnResult
    | exits.ExitIgnored
    | forks.SessionForked
    | imports.HistoryImported
    | session.SettingsChanged
    | session.PromptChanged
    | session.ToolStarted
    | session.RequestRetried
    | session.RequestAbandoned
    | session.ReplyForwarded
    | steering.CommandAnswered
    | steering.TurnSteered
    | work.WorkBegan
    | work.StepFinished
)

SessionEvent = messages.AnyMessage | NonMessageEvent
"""Everything that `evolve` folds."""
