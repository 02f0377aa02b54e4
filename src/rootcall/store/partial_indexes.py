"""Indexes with a condition. Declaring one imports PostgreSQL's dialect, so only `schema.whole` imports this."""

from sqlalchemy import Index

from rootcall.store.recall import JUDGED
from rootcall.store.tables import cases

Index("cases_judged", cases.c.namespace, cases.c.created, sqlite_where=JUDGED, postgresql_where=JUDGED)
