import pytest

from rootcall.app.doctor import examine
from rootcall.app.wiring import Options


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"tools": {"roles": {"operator": {"host_dsk": "deny"}}}}, "did you mean 'host_disk'"),
        ({"routes": [{"destinations": "slak"}]}, "no destination 'slak'"),
        ({"knowledge": {"folders": ["runbook"]}}, "no folder runbook"),
        ({"actions": {"wipe": {"description": "Wipes."}}, "remedy": {"policy": {"wip": "deny"}}}, "wipe"),
    ],
)
async def test_doctor_finds_a_name_that_names_nothing(config, words):
    probes = await examine(Options(config=config | {"packs": {"host": {}}}))
    (failed,) = [probe.detail for probe in probes if not probe.ok]
    assert words in failed
