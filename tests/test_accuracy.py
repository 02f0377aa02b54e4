"""Guards accuracy: the project's own labelled scenarios, scored as `rootcall bench` scores any."""

import pytest

from rootcall.app.benchmark import scored, tallies
from rootcall.app.labels import labelled_cases
from rootcall.app.wiring import Options
from tests.support.scenarios import SCENARIOS, write_scenarios

# Tighten these as the engine improves. Never loosen one, nor change a label, to let a change through.
NAMED_AND_RIGHT = 23
RIGHT_WITH_NO_FAULT = 9
RIGHT_AND_CONFIDENT = 15  # answers, so that nobody avoids misleading by never being sure


@pytest.mark.anyio
@pytest.mark.slow
async def test_the_engine_names_the_faults_and_misleads_in_no_case(tmp_path):
    cases = labelled_cases(write_scenarios(tmp_path / "scenarios"))
    results = [result async for result in scored(cases, Options(config={}, use_model=False))]
    (tally,) = tallies(results)
    misses = "\n".join(
        f"{result.case}: {result.grade} at {result.confidence}: {result.error or result.summary}"
        for result in results
        if result.grade != "right"
    )
    assert (tally.cases, tally.errors) == (len(SCENARIOS), 0), misses
    assert not any(result.misleading for result in results), misses
    assert tally.named_and_right >= NAMED_AND_RIGHT, misses
    assert tally.quiet_right >= RIGHT_WITH_NO_FAULT, misses
    right = tally.named_and_right + tally.quiet_right
    assert round(tally.right_and_confident * right) >= RIGHT_AND_CONFIDENT, misses
