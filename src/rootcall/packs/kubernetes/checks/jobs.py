"""Jobs and CronJobs: runs that failed, and runs that never start."""

from dataclasses import replace

from rootcall.packs.kubernetes.checks.context import Cleared, Context, Fault, Message, Verdicts, sentences
from rootcall.packs.kubernetes.checks.crashes import ending, final_words, has_troubled_callee, logged_fault, oom_fault
from rootcall.packs.kubernetes.cluster import ACTIVE_SECONDS
from rootcall.packs.kubernetes.objects import Resource, event_count, statuses
from rootcall.sdk.text import plural
from rootcall.sdk.times import DAY, HOUR, clock, span

FRESH_SECONDS = 6 * HOUR  # a one-off Job that failed before this has been dealt with, or does not matter
SKIP_SECONDS = 30  # a warning this soon after a run began is about the one before
FEWEST_SKIPS = 3  # a long run makes a frequent CronJob skip a turn or two
_NOT_STARTED = (
    "MissSchedule",
    "TooManyMissedTimes",
    "FailedNeedsStart",
    "UnparseableSchedule",
    "InvalidSchedule",
    "UnknownTimeZone",
    "FailedCreate",
)


def failed_run(context: Context, workload: Resource) -> Resource | None:
    """Return the Job, or the bare pod, whose latest run failed, or is failing try after try."""
    cluster = context.cluster
    if workload.kind == "Pod":
        return workload if workload.text("status.phase") == "Failed" else None
    jobs = [workload] if workload.kind == "Job" else cluster.children(workload, "Job")
    telling = [job for job in jobs if _is(job, "Complete") or _is(job, "Failed") or job.count("status.failed") > 1]
    latest = max(telling, key=lambda job: job.created, default=None)
    return latest if latest and not _is(latest, "Complete") else None


def _is(job: Resource, condition: str) -> bool:
    return job.condition(condition).text("status") == "True"


def check_jobs(context: Context) -> Verdicts:
    for workload in context.cluster.workloads:
        if run := failed_run(context, workload):
            yield _failure(context, workload, run)
        if workload.kind in ("CronJob", "Job") and workload.get("spec.suspend"):
            yield _suspension(context, workload)
        elif workload.kind == "CronJob":
            yield from _missed(context, workload)


def _failure(context: Context, workload: Resource, run: Resource) -> Fault | Cleared:
    cluster = context.cluster
    failed = (pod for pod in cluster.pods(workload) if pod.text("status.phase") == "Failed")
    pod = max(failed, key=lambda pod: pod.created, default=None)
    ended = [status for status in statuses(pod) if ending(status).count("exitCode")] if pod else []
    message = Message.of(run.condition("Failed")) if run.kind == "Job" else Message(run.text("status.message"))
    time = message.time or next((ending(status).time("finishedAt") for status in ended), None) or run.created
    text = f"{run} failed" + (f": {message}." if message.text else ".")
    if run.kind == "Job" and not _is(run, "Failed"):
        text = f"{run} has failed {plural(run.count('status.failed'), 'time')}, and is still trying."
    if not (
        cluster.is_recent(time, DAY if workload.kind == "CronJob" else FRESH_SECONDS) or workload.name in context.asked
    ):
        return Cleared(workload, f"{text} That was {span(cluster.now - time)} ago.")
    quote = message.quote or run.quote("metadata.name")
    if run.condition("Failed").text("reason") == "DeadlineExceeded":
        text += f" Its activeDeadlineSeconds is {run.text('spec.activeDeadlineSeconds')}."
        return Fault(
            workload, "job_failed", text, (quote, run.quote("spec.activeDeadlineSeconds")), time, inferred=True
        )
    if not (pod and ended):
        return Fault(workload, "job_failed", text, (quote,), time, symptom=True)
    faults = (check(context, workload, pod, status) for status in ended for check in (oom_fault, logged_fault))
    if (fault := next(filter(None, faults), None)) and fault.cause != "crash":
        return replace(fault, text=f"{text} {fault.text}", since=time)
    log_text, cited, complains = final_words(context, workload, pod, ended[0])
    own = complains and not has_troubled_callee(context, workload)
    text = sentences(
        text, f"Container {ended[0].text('name')} exited with code {ending(ended[0]).count('exitCode')}.", log_text
    )
    return Fault(workload, "job_failed", text, (quote, *cited), time, symptom=not own)


def _suspension(context: Context, workload: Resource) -> Fault | Cleared:
    """Judge a suspended CronJob or Job. That is often deliberate, so it counts only if it is new or asked about."""
    last = workload.time("status.lastScheduleTime")
    text = f"{workload} is suspended (suspend: true), so it starts nothing" + (
        f"; it last ran {span(context.cluster.now - last)} ago." if last else "."
    )
    fault = Fault(workload, "suspended", text, (workload.quote("spec.suspend"),), workload.changed)
    if workload.name in context.asked:
        return fault
    new = workload.kind == "CronJob" and context.cluster.is_recent(workload.changed)
    return replace(fault, inferred=True) if new else Cleared(workload, text)


def _missed(context: Context, cron: Resource) -> Verdicts:
    cluster, last = context.cluster, cron.time("status.lastScheduleTime") or 0.0
    schedule = f"{cron} (schedule {cron.text('spec.schedule')})"
    for message in context.messages(cron, *_NOT_STARTED)[:1]:
        if (message.time or 0.0) > last + SKIP_SECONDS:
            yield Fault(
                cron, "missed_schedule", f"{schedule} did not start its Job: {message}.", (message.quote,), message.time
            )
    skips = cluster.events(cron, "JobAlreadyActive")
    active = [job for job in cluster.children(cron, "Job") if job.count("status.active")]
    if (
        active
        and sum(map(event_count, skips)) >= FEWEST_SKIPS
        and cluster.is_recent(Message.of(skips[0]).time, ACTIVE_SECONDS)
    ):
        job = min(active, key=lambda job: job.created)
        text = f"{schedule} skips its runs: concurrencyPolicy is Forbid, and {job} has been running"
        text += f" since {clock(job.created)}."
        quotes = (cron.quote("spec.concurrencyPolicy"), Message.of(skips[0]).quote)
        troubled = bool(context.troubled_pods(cron))
        yield Fault(cron, "missed_schedule", text, quotes, job.created, symptom=troubled, inferred=True)
