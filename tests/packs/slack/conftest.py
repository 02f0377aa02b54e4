from contextlib import closing

import pytest

from tests.support.slack import Slack


@pytest.fixture
def slack(stack):
    return stack.enter_context(closing(Slack()))
