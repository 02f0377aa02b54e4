"""A feed: it hands triage a log whose lines are `EPOCH SERVICE MESSAGE`, so that no model is needed to read it."""

from pathlib import Path

from rootcall.plugin import LogLine, Logs, Pack, Reader, Result, Scope, Telemetry, Window, tool


def load(settings: dict) -> Pack:
    path = Path(settings["path"])

    def mail_log(window: Window) -> Result:
        """The mail system's log, as patterns."""
        fields = (line.split(" ", 2) for line in path.read_text(encoding="utf-8").splitlines())
        lines = (LogLine(float(time), service, message) for time, service, message in fields)
        return Result(Logs([line for line in lines if window.start <= line.time <= window.end]), window)

    return Pack(name="mail_log", tools=[tool(mail_log)], feed=feed)


async def feed(scope: Scope, read: Reader) -> Telemetry:
    evidence = await read("mail_log")
    if not evidence.data:
        return Telemetry(blind_spots=(f"The mail log was not seen: {evidence.digest}",), partial=True)
    return Telemetry(logs=(evidence.id,))
