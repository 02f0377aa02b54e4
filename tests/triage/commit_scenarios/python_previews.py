# ruff: noqa: E501
"""A worker that makes previews of uploads: Celery and Pillow."""

from .scenario import Application, Commit, Scenario, edit, files

TASKS, RENDER, UPLOADS = (f"previews/{name}.py" for name in ("tasks", "render", "uploads"))
FILES = files("""
-- Dockerfile --
FROM python:3.10-slim
RUN apt-get update && apt-get install -y curl gcc libmagic1 poppler-utils vim
WORKDIR /app
COPY . .
RUN pip install -r requirements.txt
CMD ["celery", "-A", "previews.tasks", "worker", "--loglevel=INFO"]
-- requirements.txt --
celery==5.3.6
certifi==2023.11.17
Pillow==9.5.0
python-dateutil==2.8.2
redis==5.0.1
requests==2.31.0
-- previews/uploads.py --
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import requests

SPOOL = Path("/mnt/shared/previews")


@dataclass
class Upload:
    name: str
    url: str
    expires: datetime


def describe(upload_id):
    body = requests.get(f"http://files/uploads/{upload_id}", timeout=5).json()
    expires = datetime.strptime(body["expires"], "%Y-%m-%dT%H:%M:%SZ")
    return Upload(body["name"], body["url"], expires)


def download(upload):
    response = requests.get(upload.url, timeout=30)
    response.raise_for_status()
    path = SPOOL / upload.name
    with path.open("wb") as file:
        file.write(response.content)
    return path
-- previews/render.py --
import subprocess

from PIL import Image

SIZE = (320, 320)


def first_page(path):
    command = ["pdftoppm", "-png", "-singlefile", path, path.with_suffix("")]
    subprocess.run(command, check=True, timeout=60)
    return path.with_suffix(".png")


def thumbnail(path):
    image = Image.open(path).convert("RGB")
    image.thumbnail(SIZE, Image.ANTIALIAS)
    out = path.with_suffix(".thumb.jpg")
    image.save(out, quality=85)
    return out
-- previews/tasks.py --
from datetime import datetime

from celery import Celery

from previews import render, uploads

app = Celery("previews", broker="redis://queue/0")


def fetch(upload_id):
    upload = uploads.describe(upload_id)
    if upload.expires < datetime.utcnow():
        raise LookupError(f"upload {upload_id} has expired")
    return uploads.download(upload)


@app.task
def preview_image(upload_id):
    path = fetch(upload_id)
    return str(render.thumbnail(path))


@app.task
def preview_document(upload_id):
    page = render.first_page(fetch(upload_id))
    return str(render.thumbnail(page))
""")
HARMLESS = (
    edit("Make thumbnails larger for retina screens", RENDER, "(320, 320)", "(480, 480)"),
    edit("Write progressive JPEGs", RENDER, "quality=85", "quality=85, progressive=True"),
    edit("Give huge PDFs more time before killing them", RENDER, "timeout=60", "timeout=90"),
    edit("Render PDF pages at 96 dpi", RENDER, '"-png", ', '"-png", "-r", "96", '),
    edit("Say when an upload expired", TASKS, 'has expired"', 'expired at {upload.expires}"'),
    edit(
        "Document the expiry check",
        TASKS,
        "def fetch(upload_id):\n",
        'def fetch(upload_id):\n    """Downloads an upload, unless its time has passed."""\n',
    ),
    edit(
        "Fix lost tasks when the broker restarts",
        TASKS,
        'queue/0")\n',
        'queue/0")\napp.conf.broker_connection_retry_on_startup = True\n',
    ),
    edit("Freeze the Upload record", UPLOADS, "@dataclass\n", "@dataclass(frozen=True)\n"),
    edit(
        "SECURITY: block path traversal in upload names",
        UPLOADS,
        "SPOOL / upload.name",
        "SPOOL / Path(upload.name).name",
    ),
    edit("Bump redis to 5.0.2", "requirements.txt", "redis==5.0.1", "redis==5.0.2"),
    edit("Do not keep pip's cache in the image", "Dockerfile", "pip install -r", "pip install --no-cache-dir -r"),
)
LIB = "/usr/local/lib/python3.10"


def succeeded(task):
    return f"[<asctime>: INFO/ForkPoolWorker-2] Task previews.tasks.{task}[<uuid>] succeeded in 0.<id>s: '/mnt/shared/previews/<id>.thumb.jpg'"


def raised(task, error, trace):
    return f"""[<asctime>: ERROR/ForkPoolWorker-1] Task previews.tasks.{task}[<uuid>] raised unexpected: {error}
Traceback (most recent call last):
  File "{LIB}/site-packages/celery/app/trace.py", line 477, in trace_task
    R = retval = fun(*args, **kwargs)
  File "{LIB}/site-packages/celery/app/trace.py", line 760, in __protected_call__
    return self.run(*args, **kwargs)
{trace}"""


PREVIEWS = Application(
    "previews", "python", FILES, HARMLESS,
    startup="[<asctime>: INFO/MainProcess] celery@previews-0 ready.",
    usual={
        "received": "[<asctime>: INFO/MainProcess] Task previews.tasks.preview_image[<uuid>] received",
        "image": succeeded("preview_image"),
        "document": succeeded("preview_document"),
    },
    noise="[<asctime>: WARNING/MainProcess] Substantial drift from celery@previews-1 may mean clocks are out of sync.  Current drift is <ms> seconds.",
)  # fmt: skip
FETCHING = "@ tasks.py preview_image | path = "
SCENARIOS = (
    Scenario(
        "python-removed-constant", PREVIEWS, "Pillow 10 no longer has Image.ANTIALIAS.", 21,
        edit("Monthly dependency refresh", "requirements.txt", "2023.11.17", "2024.2.2", "9.5.0", "10.2.0", "2.8.2", "2.9.0"),
        (raised("preview_image", """AttributeError("module 'PIL.Image' has no attribute 'ANTIALIAS'")""", """@ tasks.py preview_image | render.thumbnail(
@ render.py thumbnail | ANTIALIAS
AttributeError: module 'PIL.Image' has no attribute 'ANTIALIAS'"""),),
        stops=("image", "document"), delay=10,
    ),
    Scenario(
        "python-aware-datetime", PREVIEWS, "A parser now returns a time with a zone, which its caller compares to one without.", 14,
        edit("Accept fractional seconds from the files API", UPLOADS, 'datetime.strptime(body["expires"], "%Y-%m-%dT%H:%M:%SZ")', 'isoparse(body["expires"])', "import requests\n", "import requests\nfrom dateutil.parser import isoparse\n"),
        (raised("preview_image", '''TypeError("can't compare offset-naive and offset-aware datetimes")''', f"""{FETCHING}
@ tasks.py fetch | utcnow()
TypeError: can't compare offset-naive and offset-aware datetimes"""),),
        stops=("image", "document"), delay=10,
    ),
    Scenario(
        "python-missing-program", PREVIEWS, "The image lost poppler-utils, which provides pdftoppm.", 7,
        Commit("Trim the image", {"Dockerfile": ("install -y curl gcc libmagic1 poppler-utils vim", "install -y --no-install-recommends libmagic1")}),
        (raised("preview_document", "FileNotFoundError(2, 'No such file or directory')", f"""@ tasks.py preview_document | first_page(
@ render.py first_page | subprocess.run(
  File "{LIB}/subprocess.py", line 503, in run
    with Popen(*popenargs, **kwargs) as process:
  File "{LIB}/subprocess.py", line 971, in __init__
    self._execute_child(args, executable, preexec_fn, close_fds,
  File "{LIB}/subprocess.py", line 1863, in _execute_child
    raise child_exception_type(errno_num, err_msg, err_filename)
FileNotFoundError: [Errno 2] No such file or directory: 'pdftoppm'"""),),
        stops=("document",), delay=30,
    ),
    Scenario(
        "python-full-disk", PREVIEWS, "Something else filled the shared volume.", 16, None,
        (raised("preview_image", "OSError(28, 'No space left on device')", f"""{FETCHING}
@ tasks.py fetch | uploads.download(
@ uploads.py download | file.write(
OSError: [Errno 28] No space left on device"""),),
        stops=("image", "document"), delay=130,
    ),
)  # fmt: skip
