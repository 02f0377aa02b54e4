import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

import pytest

import rootcall
from tests.support.models import agree, call, submit

ROOT = Path(__file__).parents[2]


def test_a_callers_function_becomes_a_typed_tool_whose_result_can_be_cited(bundle, scripted):
    async def deploys(service: Annotated[str, "its name"], stage: Literal["prod", "test"] = "prod", limit: int = 5):
        """Recent deployments.

        This part is for people.
        """
        return [{"service": service, "version": "v2.3.1", "stage": stage, "limit": limit}]

    fact = "payment was deployed as v2.3.1."
    model = scripted(
        call("deploys", service="payment", limit="2"),
        lambda seen: submit(cause="change", facts=[(fact, seen.evidence, '"version":"v2.3.1"')]),
    )
    report = rootcall.investigate(bundle=bundle, tools=[deploys], **model.options)
    schema = model.seen[0].tools["deploys"]["function"]
    assert schema["description"] == "Recent deployments."
    assert schema["parameters"]["properties"]["service"] == {"type": "string", "description": "its name"}
    assert schema["parameters"]["properties"]["stage"]["enum"] == ["prod", "test"]
    assert '"limit":2' in model.seen[1].last
    assert (report.diagnosis.cause, report.diagnosis.facts[0].text) == ("change", fact)


@pytest.mark.anyio
async def test_both_forms_work_inside_a_running_loop(bundle, scripted):
    assert (await rootcall.investigate_async(bundle=bundle)).diagnosis.outcome is rootcall.Outcome.CAUSE_FOUND
    assert rootcall.investigate(bundle=str(bundle)).diagnosis.component == "payment"
    assert (await rootcall.ask_async("Well?", **scripted("Fine.").options)).text == "Fine."


def test_a_tool_cannot_take_a_name_that_is_in_use(bundle, scripted):
    def series_range(): ...

    with pytest.raises(rootcall.InputError, match="two tools are named"):
        rootcall.investigate(bundle=bundle, tools=[series_range], **scripted(agree).options)


def test_every_export_exists():
    assert all(getattr(rootcall, name) for name in rootcall.__all__)


@pytest.mark.slow
def test_the_example_runs_with_a_model_and_without(bundle, scripted, monkeypatch):
    def run():
        command = [sys.executable, ROOT / "examples/own_tools.py", bundle]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert "payment (triage" in run()
    model = scripted(call("recent_deploys", service="payment"), agree, "Look at v2.3.1.")
    monkeypatch.setenv("ROOTCALL_MODEL", "scripted")
    monkeypatch.setenv("ROOTCALL_BASE_URL", model.base_url)
    printed = run()
    assert "payment (model" in printed
    assert "Look at v2.3.1." in printed
    assert "v2.3.1" in model.seen[1].last
