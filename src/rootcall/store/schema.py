"""The schema as it stands. Every change to a table needs a migration, a new `REVISION` and `make reference`."""

from importlib import import_module
from importlib.resources import files

from sqlalchemy import Column, Connection, ForeignKey, MetaData, String, text

REVISION = "0011"

metadata = MetaData()


def case_key(*, primary: bool = True) -> Column[str]:
    return Column(
        "case_id", String(32), ForeignKey("cases.id", ondelete="CASCADE"), primary_key=primary, nullable=False
    )


def whole() -> MetaData:
    """Return the metadata of every table. Each is defined in the module that uses it, so those are imported first."""
    from pkgutil import iter_modules

    package = import_module("rootcall.store")
    for module in iter_modules(package.__path__, f"{package.__name__}."):
        if not module.name.endswith(".postgresql"):  # which has no table, and imports the driver
            import_module(module.name)
    return metadata


def create(db: Connection) -> None:
    """Create the schema in an empty database. Alembic takes half a second to import, which a first run need not pay."""
    whole().create_all(db)
    db.execute(text("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"))
    db.execute(text(f"INSERT INTO alembic_version VALUES ('{REVISION}')"))


def for_sqlite() -> list[str]:
    """Return the statements that `create` runs on SQLite. To work them out would add a sixth to a first command."""
    return files(__package__).joinpath("sqlite.sql").read_text(encoding="utf-8").split(";\n")[:-1]
