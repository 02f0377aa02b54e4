"""Books shipments: Django, over PostgreSQL and the tariff service."""

import logging
import os
import random

import django
import httpx
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import models, transaction
from django.http import JsonResponse
from django.urls import include, path

settings.configure(
    SECRET_KEY="lab",
    ALLOWED_HOSTS=["127.0.0.1"],
    TIME_ZONE="UTC",
    ROOT_URLCONF=__name__,
    INSTALLED_APPS=["django_prometheus"],
    MIDDLEWARE=[
        "django_prometheus.middleware.PrometheusBeforeMiddleware",
        "django_prometheus.middleware.PrometheusAfterMiddleware",
    ],
    DATABASES={
        "default": {
            "ENGINE": "django_prometheus.db.backends.postgresql",
            "NAME": "shipments",
            "USER": "shipdesk",
            "HOST": "127.0.0.1",
            "PORT": os.environ["DATABASE_PORT"],
            "OPTIONS": {"options": "-c statement_timeout=3000"},
        }
    },
    LOGGING={
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"verbose": {"format": "{levelname} {asctime} {name} {process:d} {message}", "style": "{"}},
        "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "verbose"}},
        "root": {"handlers": ["console"], "level": "INFO"},
        "loggers": {"httpx": {"level": "WARNING"}},
    },
)
django.setup()
log = logging.getLogger("shipdesk.views")
tariff = httpx.Client(base_url=os.environ["TARIFF_URL"], timeout=5)


class Manifest(models.Model):
    parcels = models.IntegerField()

    class Meta:
        app_label = "shipping"


class Shipment(models.Model):
    grams = models.IntegerField()
    cents = models.IntegerField()

    class Meta:
        app_label = "shipping"


def book(request):
    grams = random.randint(100, 9000)
    try:
        cents = tariff.get("/quote", params={"country": "DE", "grams": grams}).raise_for_status().json()["cents"]
    except httpx.HTTPError as error:
        log.error("Could not get a quote: %r", error)
        return JsonResponse({"error": "no quote"}, status=502)
    with transaction.atomic():
        Manifest.objects.filter(pk=1).update(parcels=models.F("parcels") + 1)
        shipment = Shipment.objects.create(grams=grams, cents=cents)
    log.info("Booked shipment %d for %d cents", shipment.pk, cents)
    return JsonResponse({"shipment": shipment.pk})


def recent(request):
    return JsonResponse({"shipments": list(Shipment.objects.order_by("-pk").values()[:10])})


urlpatterns = [
    path("desk/book", book, name="book"),
    path("desk/recent", recent, name="recent"),
    path("desk/ping", lambda request: JsonResponse({}), name="ping"),
    path("", include("django_prometheus.urls")),
]
application = get_wsgi_application()
