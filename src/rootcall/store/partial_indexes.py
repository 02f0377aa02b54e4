"""Indexes with a condition. Declaring one imports PostgreSQL's dialect, so only `schema.whole` imports this."""

from sqlalchemy import Index

from rootcall.store.questions import UNANSWERED, questions
from rootcall.store.recall import JUDGED
from rootcall.store.tables import cases

Index("cases_judged", cases.c.namespace, cases.c.created, sqlite_where=JUDGED, postgresql_where=JUDGED)
Index("questions_waiting", questions.c.case_id, sqlite_where=UNANSWERED, postgresql_where=UNANSWERED)
