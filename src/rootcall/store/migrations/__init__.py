"""Alembic migrations. They are imported only when a database is behind."""
