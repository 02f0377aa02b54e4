"""Serves a recording from a real Prometheus, and grades what rootcall makes of its incidents."""

import contextlib
import csv
import json
import os
import shutil
import tempfile
import threading
import urllib.error
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import rootcall
from lab.servers import Prometheus, fetch
from rootcall.app.grading import grade
from rootcall.app.labels import truth_of
from rootcall.app.wiring import open_store
from rootcall.core.changes import ChangeRecord


class Relay(ThreadingHTTPServer):
    """Passes requests on to Prometheus, but for metrics' metadata, which it keeps only for live targets."""

    request_queue_size = 128

    def __init__(self, url, metadata):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                form = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
                try:
                    status, body = 200, metadata if "/api/v1/metadata" in self.path else fetch(url + self.path, form)
                except urllib.error.HTTPError as error:
                    status, body = error.code, error.read()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class Replay(contextlib.ExitStack):
    """A recording, from a folder or a zip file. rootcall gets its metrics, logs and pushed changes, and no more."""

    def __init__(self, recording):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="rootcall-replay-")))
        if recording.is_dir():
            shutil.copytree(recording, self.folder, dirs_exist_ok=True)
        else:
            shutil.unpack_archive(recording, self.folder)
        with (self.folder / "labels.csv").open(newline="") as file:
            self.labels = {row["case"]: row for row in csv.DictReader(file)}
        (self.folder / "tsdb").rename(self.folder / "data")
        prometheus = Prometheus(self.folder, {"rule_files": ["rules.yml"]})
        self.callback(prometheus.stop)
        relay = self.enter_context(Relay(prometheus.url, (self.folder / "metadata.json").read_bytes()))
        self.callback(relay.shutdown)
        self.url = f"http://127.0.0.1:{relay.server_port}"

    def investigate(self, case, *, logs):
        """Returns the report on a case. Its window ends when the fault was mended, so that later faults stay out."""
        label, alert = self.labels[case], self.folder / "alerts" / f"{case}.json"
        config = {"packs": {"prometheus": {"url": self.url}}, "knowledge": {"memory": False}}
        if logs:
            config["packs"]["files"] = {"logs": ["logs/**/*.gz"], "timezone": "UTC"}
        question = {"start": label["start"], "end": label["end"]}
        if alert.exists():
            question = {"alert": json.loads(alert.read_text())}
            fired = min(datetime.fromisoformat(firing["startsAt"]) for firing in question["alert"]["alerts"])
            config["triage"] = {"lookahead": f"{int((datetime.fromisoformat(label['end']) - fired).total_seconds())}s"}
        with self.pushed_changes(case), contextlib.chdir(self.folder):  # so that a report holds no path of this machine
            return rootcall.investigate(**question, config=config, no_model=True)

    @contextlib.contextmanager
    def pushed_changes(self, case):
        """Gives a case a store of its own with the changes pushed by its end, so that it cannot see the rollback."""
        if not (file := self.folder / "changes.jsonl").exists():
            yield
            return
        end = datetime.fromisoformat(self.labels[case]["end"]).timestamp()
        changes = map(ChangeRecord.model_validate_json, file.read_text().splitlines())
        with mock.patch.dict(os.environ, ROOTCALL_HOME=str(self.folder / "homes" / case)):
            with contextlib.closing(open_store()) as store:
                if pushed := [change for change in changes if change.time <= end]:
                    store.changes.add(pushed, "lab")
            yield

    def graded(self, case, *, logs):
        diagnosis = self.investigate(case, logs=logs).diagnosis
        return grade(diagnosis, truth_of(self.labels[case])), diagnosis
