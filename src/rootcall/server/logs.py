"""The process's own log: a line for each record, on standard error, with no secret in it."""

import json
import logging
import sys

from rootcall.core.times import exact_iso
from rootcall.gateway import Redactor
from rootcall.render.wording import one_line, printable

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class _LineFormatter(logging.Formatter):
    def __init__(self, redactor: Redactor, *, as_json: bool) -> None:
        super().__init__()
        self._redactor, self._as_json = redactor, as_json

    def format(self, record: logging.LogRecord) -> str:
        clean = self._redactor.text
        fields = {
            name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS and value is not None
        }
        fields = self._redactor.data(
            {name: value if isinstance(value, int | float) else str(value) for name, value in fields.items()}
        )
        when, message = exact_iso(record.created), clean(record.getMessage())
        trace = clean(self.formatException(record.exc_info)) if record.exc_info else ""
        if self._as_json:
            head = {"time": when, "level": record.levelname.lower(), "logger": record.name, "message": message}
            return json.dumps(head | fields | ({"trace": trace} if trace else {}))
        line = " ".join([when[11:19], record.levelname.lower(), message, *(f"{k}={v}" for k, v in fields.items())])
        return f"{one_line(line)}\n{printable(trace)}".strip()


def log_to_stderr(redactor: Redactor, form: str | None) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_LineFormatter(redactor, as_json=form == "json" or (form is None and not sys.stderr.isatty())))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("rootcall").setLevel(logging.INFO)
    # DBOS adds a handler of its own unless it finds one.
    logging.getLogger("dbos").handlers, logging.getLogger("dbos").propagate = [handler], False
