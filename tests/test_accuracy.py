"""Guards accuracy: the project's own labelled scenarios, scored as `rootcall bench` scores any."""

import pytest

from rootcall.app.benchmark import scored, tallies
from rootcall.app.labels import labelled_cases
from rootcall.app.wiring import Options
from tests.support.scenarios import SCENARIOS, write_scenarios

# Tighten these as the engine improves. Never loosen one, nor change a label, to let a change through.
NAMED_AND_RIGHT = 22
RIGHT_WITH_NO_FAULT = 9
RIGHT_AND_CONFIDENT = 0.5  # so that nobody avoids misleading by never being sure
# A known fault of the engine: traffic with a deep daily cycle is never taken to be even enough to collapse.
KNOWN_TO_MISLEAD = {"traffic_collapses_at_noon"}


@pytest.mark.anyio
@pytest.mark.slow
async def test_the_engine_names_the_faults_and_misleads_in_no_new_case(tmp_path):
    cases = labelled_cases(write_scenarios(tmp_path / "scenarios"))
    results = [result async for result in scored(cases, Options(config={}, use_model=False))]
    (tally,) = tallies(results)
    misses = "\n".join(
        f"{result.case}: {result.grade} at {result.confidence}: {result.error or result.summary}"
        for result in results
        if result.grade != "right"
    )
    assert (tally.cases, tally.errors) == (len(SCENARIOS), 0), misses
    assert {result.case for result in results if result.misleading} <= KNOWN_TO_MISLEAD, misses
    assert tally.named_and_right >= NAMED_AND_RIGHT, misses
    assert tally.quiet_right >= RIGHT_WITH_NO_FAULT, misses
    assert tally.right_and_confident >= RIGHT_AND_CONFIDENT, misses
