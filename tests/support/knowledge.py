"""The knowledge commands, run in this process on one configuration."""

import asyncio
from pathlib import Path

import rootcall
from rootcall.app import knowledge
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases import retrieval
from rootcall.cases.feedback import judge
from rootcall.knowledge.memory import cause_text


class Team:
    def __init__(self, **config):
        self.config = config

    def with_runtime(self, work):
        async def run():
            async with open_runtime(Options(config=self.config)) as runtime:
                done = work(runtime)
                return await done if asyncio.iscoroutine(done) else done

        return asyncio.run(run())

    def sync(self):
        (tally,) = self.with_runtime(knowledge.sync)
        return tally

    def counts(self):
        """Syncs, and gives what was added, updated, removed and unchanged."""
        tally = self.sync()
        assert tally.error is None
        return tally.added, tally.updated, tally.removed, tally.unchanged

    def search(self, text, **options):
        passages, self.problems = self.with_runtime(lambda runtime: retrieval.search(runtime, text, 5, **options))
        return passages

    def sources(self, text):
        return [passage.source for passage in self.search(text)]

    def alerted(self, name, summary="", *, runbook_url=None, **labels):
        """The report on an alert, with no telemetry."""
        alert = {
            "labels": {"alertname": name, **labels},
            "annotations": {"summary": summary, "runbook_url": runbook_url},
        }
        return rootcall.investigate(alert=alert, config=self.config)

    def investigate(self, bundle, model=None, **options):
        chosen = {"model": "scripted", "base_url": model.base_url} if model else {}
        return rootcall.investigate(bundle=bundle, config=self.config, **chosen, **options)

    def judge(self, case, right=None, component="", cause="", note=""):
        def remembered(runtime):
            record = runtime.store.case(case)
            return cause_text(record.report, judge(runtime, record, "ana", right, component, cause, note))

        return self.with_runtime(remembered)


def write(folder, files):
    for name, text in files.items():
        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
