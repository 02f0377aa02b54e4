# ruff: noqa: E501
"""A payroll worker: Celery, pandas and boto3."""

from .scenario import Application, Commit, Scenario, add, edit, files

TASKS, HOURS, STORAGE, CELERY = (f"payroll/{name}.py" for name in ("tasks", "hours", "storage", "celery"))
FILES = files("""
-- requirements.txt --
boto3==1.34.40
celery==5.3.6
numpy==1.26.3
pandas==1.5.3
python-dateutil==2.8.2
redis==5.0.1
tzdata==2023.4
-- payroll/celery.py --
import os

from celery import Celery

app = Celery("payroll", broker=os.environ["BROKER_URL"], include=["payroll.tasks"])
app.conf.task_acks_late = True
app.conf.worker_prefetch_multiplier = 4
app.conf.task_time_limit = 300
app.conf.beat_schedule = {"clocks": {"task": "payroll.tasks.poll_clocks", "schedule": 10}}
-- payroll/storage.py --
import boto3

BUCKET = "acme-payroll"
s3 = boto3.client("s3")


def read(key):
    return s3.get_object(Bucket=BUCKET, Key=key)["Body"]


def write(key, text):
    s3.put_object(Bucket=BUCKET, Key=key, Body=text.encode())


def keys(prefix):
    page = s3.list_objects_v2(Bucket=BUCKET, Prefix=prefix)
    return [item["Key"] for item in page.get("Contents", [])]


def move(key, target):
    s3.copy({"Bucket": BUCKET, "Key": key}, BUCKET, target)
    s3.delete_object(Bucket=BUCKET, Key=key)
-- payroll/hours.py --
import pandas as pd

OVERTIME_RATE = 1.5


def load(stream):
    shifts = pd.read_csv(stream)
    shifts["hours"] = shifts["hours"].astype(float)
    return shifts


def pay(shifts):
    weekly = shifts.groupby("employee").agg(hours=("hours", "sum"), rate=("rate", "max"))
    overtime = (weekly["hours"] - 40).clip(lower=0)
    weekly["gross"] = (weekly["hours"] + overtime * (OVERTIME_RATE - 1)) * weekly["rate"]
    return weekly.reset_index()


def with_total(table):
    total = {"employee": "TOTAL", "gross": table["gross"].sum()}
    return table.append(total, ignore_index=True)
-- payroll/tasks.py --
from payroll import hours, storage
from payroll.celery import app


@app.task
def build_register(site):
    shifts = hours.load(storage.read(f"shifts/{site}.csv"))
    table = hours.with_total(hours.pay(shifts))
    storage.write(f"registers/{site}.csv", table.to_csv(index=False))
    return len(table)


@app.task
def poll_clocks():
    waiting = storage.keys("inbox/")
    for key in waiting:
        storage.move(key, key.replace("inbox/", "shifts/"))
    return len(waiting)
""")
POLL = '\n\n@app.task\ndef poll_clocks():\n    waiting = storage.keys("inbox/")\n    for key in waiting:\n        storage.move(key, key.replace("inbox/", "shifts/"))\n    return len(waiting)\n'
LABEL = edit("Label the last row of the register as payroll asked", HOURS, '"TOTAL"', '"All staff"')
HARMLESS = (
    edit("Bump boto3 to 1.34.51", "requirements.txt", "1.34.40", "1.34.51"),
    edit("Bump redis to 5.0.2", "requirements.txt", "redis==5.0.1", "redis==5.0.2"),
    edit("Prefetch one task at a time", CELERY, "multiplier = 4", "multiplier = 1"),
    edit("Give large sites ten minutes", CELERY, "limit = 300", "limit = 600"),
    edit("Silence the broker retry warning", CELERY, "app.conf.task_acks_late", "app.conf.broker_connection_retry_on_startup = True\napp.conf.task_acks_late"),
    edit("Name the length of the working week", HOURS, "- 40)", "- WEEK_HOURS)", "RATE = 1.5\n", "RATE = 1.5\nWEEK_HOURS = 40\n"),
    edit("Fix fractions of a penny in registers", TASKS, "index=False", 'index=False, float_format="%.2f"'),
    edit("Keep leading zeros in employee numbers", HOURS, "read_csv(stream)", 'read_csv(stream, dtype={"employee": str})'),
    edit("Mark registers as CSV", STORAGE, "text.encode())", 'text.encode(), ContentType="text/csv")'),
    add("Test overtime", "tests/test_hours.py", 'import pandas as pd\n\nfrom payroll.hours import pay\n\n\ndef test_overtime():\n    shifts = pd.DataFrame([{"employee": "7", "hours": 42, "rate": 10}])\n    assert pay(shifts)["gross"][0] == 430\n'),
)  # fmt: skip
SITE = "/usr/local/lib/python3.10/site-packages"


def received(task):
    return f"[<asctime>: INFO/MainProcess] Task payroll.tasks.{task}[<uuid>] received"


def succeeded(task):
    return f"[<asctime>: INFO/ForkPoolWorker-2] Task payroll.tasks.{task}[<uuid>] succeeded in 0.<id>s: <ms>"


def raised(task, kind, text, frames, module=""):
    return f"""[<asctime>: ERROR/ForkPoolWorker-1] Task payroll.tasks.{task}[<uuid>] raised unexpected: {kind}({text!r})
Traceback (most recent call last):
  File "{SITE}/celery/app/trace.py", line 477, in trace_task
    R = retval = fun(*args, **kwargs)
  File "{SITE}/celery/app/trace.py", line 760, in __protected_call__
    return self.run(*args, **kwargs)
{frames}
{module}{kind}: {text}"""


def refused(task, operation, frames):
    text = f"An error occurred (InvalidAccessKeyId) when calling the {operation} operation: The AWS Access Key Id you provided does not exist in our records."
    client = f"""  File "{SITE}/botocore/client.py", line 553, in _api_call
    return self._make_api_call(operation_name, kwargs)
  File "{SITE}/botocore/client.py", line 1009, in _make_api_call
    raise error_class(parsed_response, operation_name)"""
    return raised(task, "ClientError", text, f"{frames}\n{client}", "botocore.exceptions.")


PAYROLL = Application(
    "payroll", "python", FILES, HARMLESS,
    startup="[<asctime>: INFO/MainProcess] celery@payroll-6d9c7 ready.",
    usual={"ask": received("build_register"), "register": succeeded("build_register"), "tick": received("poll_clocks"), "poll": succeeded("poll_clocks")},
    noise=raised("build_register", "ValueError", "could not convert string to float: '7,5'", f"""@ tasks.py build_register | hours.load(
@ hours.py load | astype(
  File "{SITE}/pandas/core/dtypes/astype.py", line 170, in astype_nansafe
    return arr.astype(dtype, copy=True)"""),
)  # fmt: skip
SCENARIOS = (
    Scenario(
        "python-removed-method-b", PAYROLL, "A refresh of the pins crosses a major version of pandas, which has no DataFrame.append.", 12,
        edit("Refresh the pinned requirements", "requirements.txt", "1.26.3", "1.26.4", "1.5.3", "2.2.1", "2.8.2", "2.9.0", "2023.4", "2024.1"),
        (raised("build_register", "AttributeError", "'DataFrame' object has no attribute 'append'", f"""@ tasks.py build_register | with_total(
@ hours.py with_total | table.append(
  File "{SITE}/pandas/core/generic.py", line 6296, in __getattr__
    return object.__getattribute__(self, name)"""),),
        decoys=(LABEL,), stops=("register", "noise"),
    ),
    Scenario(
        "python-moved-task-b", PAYROLL, "A task moved to another module, and the schedule still sends its old name.", 19,
        Commit("Give the time clock import its own module", {
            TASKS: (POLL, ""),
            "payroll/clocks.py": f"from payroll import storage\nfrom payroll.celery import app\n{POLL}",
            CELERY: ('["payroll.tasks"]', '["payroll.clocks", "payroll.tasks"]'),
        }),
        (f"""[<asctime>: ERROR/MainProcess] Received unregistered task of type 'payroll.tasks.poll_clocks'.
The message has been ignored and discarded.

Did you remember to import the module containing this task?
Or maybe you're using relative imports?

Please see
https://docs.celeryq.dev/en/latest/internals/protocol.html
for more information.

The full contents of the message body was:
b'[[], {{}}, {{"callbacks": null, "errbacks": null, "chain": null, "chord": null}}]' (77b)

Traceback (most recent call last):
  File "{SITE}/celery/worker/consumer/consumer.py", line 658, in on_task_received
    strategy = strategies[type_]
KeyError: 'payroll.tasks.poll_clocks'""",),
        later=(edit("Document the time clock import", "payroll/clocks.py", "def poll_clocks():\n", 'def poll_clocks():\n    """Moves what the clocks uploaded to where registers are built from."""\n'),),
        stops=("tick", "poll"),
    ),
    Scenario(
        "python-revoked-key-b", PAYROLL, "The worker's access key was deleted in the cloud account, after the release had worked for a while.", 8, None,
        (
            refused("build_register", "GetObject", "@ tasks.py build_register | storage.read(\n@ storage.py read | get_object("),
            refused("poll_clocks", "ListObjectsV2", "@ tasks.py poll_clocks | storage.keys(\n@ storage.py keys | list_objects_v2("),
        ),
        decoys=(edit("Spell out the steps of a read", STORAGE, '    return s3.get_object(Bucket=BUCKET, Key=key)["Body"]', '    stored = s3.get_object(Bucket=BUCKET, Key=key)\n    return stored["Body"]'),),
        stops=("register", "poll", "noise"), delay=110,
    ),
)  # fmt: skip
