"""Most of a small answer's time is imports, so what a command may import is held here."""

import subprocess
import sys

import pytest

TYPER = {"rootcall", "typer", "annotated_doc", "shellingham"}
PYDANTIC = {"pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"}
FOR_AN_ANSWER = TYPER | PYDANTIC | {"numpy", "sqlalchemy", "platformdirs", "rtoml"}
NOT_FOR_TRIAGE_OF_A_CSV = (
    *("numpy.ma.", "numpy.random", "sqlalchemy.orm", "sqlalchemy.dialects.postgresql", "tarfile", "tomllib"),
    *(f"rootcall.agent.{name}" for name in ("loop", "hosted", "citations", "scratchpad", "submission")),
    *(f"rootcall.{name}" for name in ("server", "worker", "remedy.steps", "triage.commits", "store.firings")),
    *(f"rootcall.packs.{name}" for name in ("kubernetes", "prometheus", "files", "git")),
)
_LISTING = """
import sys
before = set(sys.modules)
from rootcall.cli import main
try:
    main()
finally:
    print(*set(sys.modules) - before, file=sys.stderr)
"""


def imported(*arguments):
    done = subprocess.run([sys.executable, "-c", _LISTING, *arguments], capture_output=True, text=True, check=True)
    return done.stderr.split()


def libraries(modules):
    names = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    return {name for name in names if not name.startswith("_") and "cython" not in name}


def test_help_imports_only_typer():
    modules = imported("--help")
    assert libraries(modules) - {"typing_extensions"} == TYPER
    assert "asyncio" not in modules


@pytest.mark.slow
def test_a_small_answer_imports_only_what_it_uses(bundle):
    with_a_new_store, as_text = (imported("investigate", "--bundle", bundle, *flags) for flags in (["--json"], []))
    assert libraries(with_a_new_store) == FOR_AN_ANSWER
    assert libraries(as_text) == FOR_AN_ANSWER | {"rich"}
    assert not [module for module in (*with_a_new_store, *as_text) if module.startswith(NOT_FOR_TRIAGE_OF_A_CSV)]
