"""Prices a parcel: FastAPI, over MongoDB and a partner's fuel index."""

import logging
import os

import httpx
import pymongo
from fastapi import FastAPI
from prometheus_fastapi_instrumentator import Instrumentator

logging.basicConfig(level=logging.INFO, format="%(asctime)s - %(name)s - %(levelname)s - %(message)s")
for name in ("uvicorn", "uvicorn.access"):
    logging.getLogger(name).handlers.clear()
    logging.getLogger(name).propagate = True

zones = pymongo.MongoClient(os.environ["MONGO_URL"], serverSelectionTimeoutMS=1000).tariff.zones
zones.replace_one({"_id": "DE"}, {"cents_per_kg": 240}, upsert=True)
partner = httpx.Client(base_url=os.environ["FUEL_INDEX_URL"], timeout=5)
app = FastAPI()
Instrumentator(excluded_handlers=["/metrics"]).instrument(app, latency_lowr_buckets=(0.1, 0.5, 1, 2, 5)).expose(app)


@app.get("/quote")
def quote(country: str, grams: int):
    zone = zones.find_one({"_id": country})
    surcharge = partner.get("/v2/diesel").raise_for_status().json()["surcharge"]
    return {"cents": round(zone["cents_per_kg"] * grams / 1000 * (1 + surcharge))}
