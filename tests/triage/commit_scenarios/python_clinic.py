# ruff: noqa: E501
"""Appointments at a chain of clinics: Django, Postgres and gunicorn."""

from .scenario import Application, Commit, Scenario, add, edit, files

VIEWS, MODELS, SLOTS, CLOCK, ROWS, SMS = (
    f"appointments/{name}.py" for name in ("views", "models", "slots", "clock", "rows", "sms")
)
SETTINGS = "config/settings.py"
FILES = files("""
-- requirements.txt --
Django==4.2.10
dj-database-url==2.1.0
gunicorn==22.0.0
psycopg2-binary==2.9.9
requests==2.31.0
sentry-sdk==1.40.0
-- Procfile --
release: python manage.py migrate
web: gunicorn config.wsgi --workers 6 --timeout 10 --access-logfile - --access-logformat '%(h)s %(t)s "%(r)s" %(s)s %(M)sms "%(a)s"'
-- config/settings.py --
import os

import dj_database_url

SECRET_KEY = os.environ["SECRET_KEY"]
ALLOWED_HOSTS = ["*"]
INSTALLED_APPS = ["django.contrib.contenttypes", "appointments"]
MIDDLEWARE = ["django.middleware.security.SecurityMiddleware", "django.middleware.common.CommonMiddleware"]
ROOT_URLCONF = "config.urls"
DATABASES = {"default": dj_database_url.config(conn_max_age=60)}
TIME_ZONE = "UTC"
USE_TZ = True
SECURE_HSTS_SECONDS = 3600
SMS_URL = "https://api.textrelay.example/v2/messages"
NOTICE_MINUTES = 30
-- config/urls.py --
from django.urls import path

from appointments import views

urlpatterns = [
    path("appointments", views.book),
    path("doctors/<int:doctor>/slots", views.free_slots),
    path("schedule", views.schedule),
    path("kiosk/arrivals/<int:appointment>", views.arrive),
]
-- appointments/models.py --
from django.db import models


class Doctor(models.Model):
    name = models.CharField(max_length=120)

    class Meta:
        ordering = ["id"]


class Patient(models.Model):
    name = models.CharField(max_length=120)
    phone = models.CharField(max_length=20)


class Slot(models.Model):
    doctor = models.ForeignKey(Doctor, on_delete=models.PROTECT)
    starts = models.DateTimeField()
    taken = models.BooleanField(default=False)


class Appointment(models.Model):
    patient = models.ForeignKey(Patient, on_delete=models.CASCADE)
    slot = models.OneToOneField(Slot, on_delete=models.PROTECT)
    arrived = models.BooleanField(default=False)
-- appointments/clock.py --
from datetime import timedelta

from django.conf import settings
from django.utils import timezone


def today():
    return timezone.localdate()


def earliest_start():
    return timezone.now() + timedelta(minutes=settings.NOTICE_MINUTES)
-- appointments/slots.py --
from appointments import clock
from appointments.models import Slot


def bookable(doctor):
    cutoff = clock.earliest_start()
    found = []
    for slot in Slot.objects.filter(doctor_id=doctor, taken=False).order_by("starts"):
        if slot.starts >= cutoff:
            found.append(slot)
    return found[:40]
-- appointments/rows.py --
def schedule_row(appointment):
    row = {"id": appointment.id, "arrived": appointment.arrived}
    row["patient"] = appointment.patient.name
    row["doctor"] = appointment.slot.doctor.name
    row["starts"] = appointment.slot.starts
    return row
-- appointments/sms.py --
import requests
from django.conf import settings


def confirm(patient, slot):
    text = f"See you on {slot.starts:%d %b at %H:%M}."
    response = requests.post(settings.SMS_URL, json={"to": patient.phone, "text": text}, timeout=4)
    response.raise_for_status()
-- appointments/views.py --
import json

from django.http import JsonResponse
from django.shortcuts import get_object_or_404

from appointments import clock, rows, slots, sms
from appointments.models import Appointment, Patient, Slot


def book(request):
    body = json.loads(request.body)
    wanted = body["slot"]
    patient = Patient.objects.get(pk=body["patient"])
    slot = get_object_or_404(Slot, pk=wanted, taken=False)
    appointment = Appointment.objects.create(patient=patient, slot=slot)
    Slot.objects.filter(pk=slot.pk).update(taken=True)
    sms.confirm(patient, slot)
    return JsonResponse({"id": appointment.id}, status=201)


def free_slots(request, doctor):
    found = slots.bookable(doctor)
    return JsonResponse({"slots": [{"id": slot.id, "starts": slot.starts} for slot in found]})


def schedule(request):
    day = Appointment.objects.filter(slot__starts__date=clock.today()).select_related("patient", "slot__doctor")
    listed = []
    for appointment in day:
        listed.append(rows.schedule_row(appointment))
    return JsonResponse({"appointments": listed})


def arrive(request, appointment):
    Appointment.objects.filter(pk=appointment).update(arrived=True)
    return JsonResponse({})
""")


def migration(operation):
    return f'from django.db import migrations, models\n\n\nclass Migration(migrations.Migration):\n    dependencies = [("appointments", "0007_appointment_arrived")]\n    operations = [{operation}]\n'


ROOM = Commit("Record each doctor's room", {
    MODELS: ("\n    class Meta:\n", '    room = models.CharField(max_length=8, default="")\n\n    class Meta:\n'),
    "appointments/migrations/0008_doctor_room.py": migration('migrations.AddField("doctor", "room", models.CharField(default="", max_length=8))'),
})  # fmt: skip
RENAMED = edit("Say what the slot search returns", SLOTS, "found", "offered")
PHONE = edit("Show the patient's phone on the schedule", ROWS, "    return row\n", '    row["phone"] = appointment.patient.phone\n    return row\n')  # fmt: skip
WORDING = edit("Tell patients how to cancel", SMS, '%H:%M}."', '%H:%M}. Reply C to cancel."')
HARMLESS = (
    edit("Require 45 minutes' notice", SETTINGS, "NOTICE_MINUTES = 30", "NOTICE_MINUTES = 45"),
    edit("Raise HSTS to a year", SETTINGS, "SECONDS = 3600", "SECONDS = 31536000"),
    edit("Keep database connections for five minutes", SETTINGS, "conn_max_age=60", "conn_max_age=300, conn_health_checks=True"),
    edit("Bump Django to 4.2.11", "requirements.txt", "4.2.10", "4.2.11"),
    edit("Drop the unused Sentry client", "requirements.txt", "sentry-sdk==1.40.0\n", ""),
    edit("Offer more slots at once", SLOTS, "[:40]", "[:60]"),
    edit("Return the start time of a new booking", VIEWS, '{"id": appointment.id}', '{"id": appointment.id, "starts": slot.starts}'),
    edit("Fix check-in succeeding for unknown appointments", VIEWS, "    Appointment.objects.filter(pk=appointment).update(arrived=True)\n", '    if not Appointment.objects.filter(pk=appointment).update(arrived=True):\n        return JsonResponse({"error": "unknown appointment"}, status=404)\n'),
    edit("Show patients by name in the shell", MODELS, "\n\nclass Slot(", "\n    def __str__(self):\n        return self.name\n\n\nclass Slot("),
    edit("Explain which day is today", CLOCK, "def today():\n", 'def today():\n    """The date in TIME_ZONE, whatever the server\'s own zone is."""\n'),
    edit("Name the schedule route", "config/urls.py", "views.schedule)", 'views.schedule, name="schedule")'),
    edit("Recycle workers now and then", "Procfile", "--workers 6", "--workers 6 --max-requests 50000"),
    add("Test that past slots are not offered", "appointments/tests/test_slots.py", "from appointments.slots import bookable\n\n\ndef test_past_slots_are_not_offered(past_slot):\n    assert bookable(past_slot.doctor_id) == []\n"),
)  # fmt: skip
SITE = "/usr/local/lib/python3.10/site-packages"
INNER = f"""  File "{SITE}/django/core/handlers/exception.py", line 55, in inner
    response = get_response(request)"""
HANDLER = f"""{INNER}
  File "{SITE}/django/core/handlers/base.py", line 197, in _get_response
    response = wrapped_callback(request, *callback_args, **callback_kwargs)"""
CURSOR = f"""  File "{SITE}/django/db/backends/utils.py", line 89, in _execute
    return self.cursor.execute(sql, params)"""
FETCH = f"""  File "{SITE}/django/db/models/query.py", line 1881, in _fetch_all
    self._result_cache = list(self._iterable_class(self))
  File "{SITE}/django/db/models/sql/compiler.py", line 1562, in execute_sql
    cursor.execute(sql, params)
{CURSOR}"""
GET = f"""  File "{SITE}/django/db/models/query.py", line 633, in get
    num = len(clone)
{FETCH}"""
NO_COLUMN = "column appointments_patient.language does not exist"
EXPIRED = "[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed: certificate has expired (_ssl.c:1007)"


def access(request, status, took="<ms>", agent="Mozilla/5.0"):
    return f'10.8.1.3 [<clf>] "{request} HTTP/1.1" {status} {took}ms "{agent}"'


def failure(method, path, trace, cause=""):
    return (
        f"<asctime> ERROR django.request Internal Server Error: {path}\n{cause}Traceback (most recent call last):\n{HANDLER}\n{trace}",
        access(f"{method} {path}", 500),
    )


def missing_column(method, path, frames):
    detail = f'{NO_COLUMN}\nLINE 1: ..._patient"."name", "appointments_patient"."phone", "appointme...\n{" " * 61}^\n'
    cause = f"Traceback (most recent call last):\n{CURSOR}\npsycopg2.errors.UndefinedColumn: {detail}\n\nThe above exception was the direct cause of the following exception:\n\n"
    return failure(method, path, f"{frames}\ndjango.db.utils.ProgrammingError: {detail}", cause)


CLINIC = Application(
    "clinic", "python", FILES, HARMLESS,
    startup="[2026-03-01 03:00:00 +0000] [2] [INFO] Starting gunicorn 22.0.0",
    usual={
        "book": access("POST /appointments", 201),
        "slots": access("GET /doctors/<id>/slots", 200),
        "schedule": access("GET /schedule", 200, "2<ms>"),
        "arrive": access("POST /kiosk/arrivals/<id>", 200, agent="kiosk-gateway/1.4"),
    },
    noise=failure("POST", "/appointments", "@ views.py book | wanted = \nKeyError: 'slot'")[0],
)  # fmt: skip
SCENARIOS = (
    Scenario(
        "python-naive-cutoff-b", CLINIC, "A helper now returns a time with no zone, which its caller compares with one that has a zone.", 14,
        edit(
            "Start the notice period on the minute", CLOCK,
            "import timedelta", "import datetime, timedelta",
            "    return timezone.now() + ", "    now = timezone.now()\n    minute = datetime(now.year, now.month, now.day, now.hour, now.minute)\n    return minute + ",
        ),
        failure("GET", "/doctors/<id>/slots", "@ views.py free_slots | bookable(\n@ slots.py bookable | >= cutoff\nTypeError: can't compare offset-naive and offset-aware datetimes"),
        decoys=(RENAMED,), stops=("slots",),
    ),
    Scenario(
        "python-field-without-migration-b", CLINIC, "A model gains a field, and its migration was never committed.", 22,
        Commit("Confirm bookings in Welsh for those who ask", {
            MODELS: ("    phone = models.CharField(max_length=20)\n", '    phone = models.CharField(max_length=20)\n    language = models.CharField(max_length=2, default="en")\n'),
            SMS: ("    response = requests", '    if patient.language == "cy":\n        text = f"Welwn ni chi ar {slot.starts:%d/%m am %H:%M}."\n    response = requests'),
        }),
        (
            *missing_column("POST", "/appointments", f"@ views.py book | Patient.objects.get(\n{GET}"),
            *missing_column("GET", "/schedule", f"@ views.py schedule | for appointment in\n{FETCH}"),
        ),
        decoys=(ROOM, PHONE), stops=("book", "schedule"),
    ),
    Scenario(
        "python-query-per-row-b", CLINIC, "A query that was moved lost its joins, so the schedule makes three more queries for each row.", 11,
        Commit("Share the day query with the reminder job", {
            "appointments/queries.py": 'from appointments.models import Appointment\n\n\ndef on_day(date):\n    return Appointment.objects.filter(slot__starts__date=date).order_by("slot__starts")\n',
            VIEWS: ('Appointment.objects.filter(slot__starts__date=clock.today()).select_related("patient", "slot__doctor")', "queries.on_day(clock.today())", "clock, rows", "clock, queries, rows"),
        }),
        (
            access("GET /schedule", 200, "<slow>"),
            "[<seconds> +0000] [2] [CRITICAL] WORKER TIMEOUT (pid:<id>)",
            f"""[<seconds> +0000] [<id>] [ERROR] Error handling request /schedule
Traceback (most recent call last):
  File "{SITE}/gunicorn/workers/sync.py", line 178, in handle_request
    respiter = self.wsgi(environ, resp.start_response)
{HANDLER}
@ views.py schedule | schedule_row(
@ rows.py schedule_row | patient.name
  File "{SITE}/django/db/models/fields/related_descriptors.py", line 236, in __get__
    rel_obj = self.get_object(instance)
{GET}
  File "{SITE}/gunicorn/workers/base.py", line 203, in handle_abort
    sys.exit(1)
SystemExit: 1""",
            "[<seconds> +0000] [<id>] [INFO] Booting worker with pid: <id>",
        ),
        decoys=(PHONE,), stops=("schedule",), delay=40,
    ),
    Scenario(
        "python-host-list-b", CLINIC, "The list of hosts leaves out the internal name that the kiosks use.", 7,
        edit("Address findings from the security review", SETTINGS, '["*"]', '[".clinics.example"]', "USE_TZ = True\n", 'USE_TZ = True\nSECURE_REFERRER_POLICY = "no-referrer"\nSESSION_COOKIE_SECURE = True\n'),
        (
            f"""<asctime> ERROR django.security.DisallowedHost Invalid HTTP_HOST header: 'clinic.internal:8000'. You may need to add 'clinic.internal' to ALLOWED_HOSTS.
Traceback (most recent call last):
{INNER}
  File "{SITE}/django/middleware/common.py", line 48, in process_request
    host = request.get_host()
  File "{SITE}/django/http/request.py", line 150, in get_host
    raise DisallowedHost(msg)
django.core.exceptions.DisallowedHost: Invalid HTTP_HOST header: 'clinic.internal:8000'. You may need to add 'clinic.internal' to ALLOWED_HOSTS.""",
            access("POST /kiosk/arrivals/<id>", 400, agent="kiosk-gateway/1.4"),
        ),
        stops=("arrive",),
    ),
    Scenario(
        "python-provider-certificate-b", CLINIC, "The certificate of the text message provider expired three minutes after the release.", 16, None,
        failure("POST", "/appointments", f"""@ views.py book | sms.confirm(
@ sms.py confirm | requests.post(
  File "{SITE}/requests/api.py", line 115, in post
    return request("post", url, data=data, json=json, **kwargs)
  File "{SITE}/requests/adapters.py", line 517, in send
    raise SSLError(e, request=request)
requests.exceptions.SSLError: HTTPSConnectionPool(host='api.textrelay.example', port=443): Max retries exceeded with url: /v2/messages (Caused by SSLError(SSLCertVerificationError(1, '{EXPIRED}')))"""),
        decoys=(WORDING,), stops=("book",), delay=180,
    ),
)  # fmt: skip
