"""For packs whose tools are declared elsewhere, as in a file or by a server."""

from rootcall.plugin.schema import target_of
from rootcall.plugin.tool import Summary, tool_name

__all__ = ["Summary", "target_of", "tool_name"]
