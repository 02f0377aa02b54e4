"""The schema as it stands. Every change to a table needs a migration, and a new `REVISION`."""

from importlib import import_module
from pkgutil import iter_modules

from sqlalchemy import Column, ForeignKey, MetaData, String

REVISION = "0011"

metadata = MetaData()


def case_key(*, primary: bool = True) -> Column[str]:
    return Column(
        "case_id", String(32), ForeignKey("cases.id", ondelete="CASCADE"), primary_key=primary, nullable=False
    )


def whole() -> MetaData:
    """Return the metadata of every table. Each is defined in the module that uses it, so those are imported first."""
    package = import_module("rootcall.store")
    for module in iter_modules(package.__path__, f"{package.__name__}."):
        if not module.name.endswith(".postgresql"):  # which has no table, and imports the driver
            import_module(module.name)
    return metadata
