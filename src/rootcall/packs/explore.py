"""Links to Grafana's Explore page, which is the page of servers that have none of their own."""

import json
from typing import Any
from urllib.parse import urlencode

from rootcall.plugin import Window
from rootcall.sdk.settings import Strict


class Explore(Strict):
    url: str
    """The address at which people open Grafana."""
    datasource: str
    """The uid of this data source in Grafana."""

    def link(self, window: Window | None, **query: Any) -> str:
        pane: dict[str, Any] = {
            "datasource": self.datasource,
            "queries": [{"refId": "A", "datasource": {"uid": self.datasource}, **query}],
        }
        if window:
            pane["range"] = {"from": f"{window.start * 1e3:.0f}", "to": f"{window.end * 1e3:.0f}"}
        panes = json.dumps({"a": pane}, separators=(",", ":"))
        return f"{self.url.rstrip('/')}/explore?{urlencode({'schemaVersion': 1, 'panes': panes})}"
