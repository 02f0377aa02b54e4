"""Named tokens. Only a hash is kept: a token is 256 random bits, so a slow hash would add nothing."""

import hashlib
import re
import secrets
import time

from sqlalchemy import JSON, Column, Double, Index, String, Table, delete, insert, select

from rootcall.core.access import Caller
from rootcall.core.errors import InputError
from rootcall.store.audit import record
from rootcall.store.database import Database
from rootcall.store.schema import metadata

NAME = r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}"

tokens = Table(
    "tokens",
    metadata,
    Column("name", String(64), primary_key=True),
    Column("hash", String(64), nullable=False),
    Column("caller", JSON, nullable=False),
    Column("created", Double, nullable=False),
    Index("tokens_by_hash", "hash", unique=True),
)


def hash_of(token: str) -> str:
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, caller: Caller, by: str) -> str:
        """Create and return a token. It cannot be read again later."""
        if not re.fullmatch(NAME, caller.name):
            raise InputError("a token's name has up to 64 letters, digits and any of _.@-")
        token = f"rc_{secrets.token_urlsafe(32)}"
        row = {"name": caller.name, "hash": hash_of(token), "caller": caller.model_dump(mode="json")}
        with self._database.writing("tokens") as db:
            if db.scalar(select(tokens.c.name).where(tokens.c.name == caller.name)):
                raise InputError(f"there is a token named {caller.name!r} already; revoke it, or choose another name")
            db.execute(insert(tokens), row | {"created": time.time()})
            record(db, by, "token.created", name=caller.name, role=caller.role, namespaces=caller.namespaces)
        return token

    def revoke(self, name: str, by: str) -> bool:
        with self._database.writing() as db:
            if found := bool(db.execute(delete(tokens).where(tokens.c.name == name)).rowcount):
                record(db, by, "token.revoked", name=name)
        return found

    def holder(self, hashed: str) -> Caller | None:
        with self._database.reading() as db:
            found = db.scalar(select(tokens.c.caller).where(tokens.c.hash == hashed))
        return Caller.model_validate(found) if found else None

    def holders(self) -> list[Caller]:
        with self._database.reading() as db:
            return [
                Caller.model_validate(caller) for caller in db.scalars(select(tokens.c.caller).order_by(tokens.c.name))
            ]
