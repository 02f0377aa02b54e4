"""What was asked for along with a signal."""

from typing import Any

from rootcall.core.access import Caller
from rootcall.core.values import Frozen


class CaseOptions(Frozen):
    """The options are stored with the case, so that any process can work on it. No model is shown them."""

    caller: Caller | None = None
    """None at the command line, where the machine's own permissions are the limit."""
    namespace: str | None = None
    """Where to look."""
    model: str | None = None
    use_model: bool = True
    result_schema: dict[str, Any] | None = None
    destinations: tuple[str, ...] = ()
    reply_to: str | None = None
    """Where a question was asked."""
    escalate: bool = False
    shares: bool = False
    """Whether the case may share its reads, its model run and its notification with others that have its cause."""
    run_id: str | None = None
    scenario_id: str | None = None

    @property
    def confinement(self) -> tuple[str, ...] | None:
        """The namespaces that the case's reads may not leave, whoever follows it up."""
        return self.caller.namespaces if self.caller else None
