from contextlib import closing

import pytest

from rootcall.app.loading import load_pack
from tests.support.trackers import FAKES


@pytest.fixture(params=FAKES, ids=lambda fake: fake.__name__)
def fake(request, stack):
    return stack.enter_context(closing(request.param()))


@pytest.fixture
async def load():
    """Loads a fake's pack, with any settings changed; None takes one away."""
    packs = []

    def loaded(fake, **changes):
        settings = {name: value for name, value in (fake.settings | changes).items() if value is not None}
        packs.append(load_pack(fake.name, settings))
        return packs[-1]

    yield loaded
    for pack in packs:
        await pack.close()
