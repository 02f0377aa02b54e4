"""The names of the tools that belong to a case. This imports little, since loading any pack needs them."""

from rootcall.core.changes import STORE_TOOL

FIND_TOOLS, CALL_TOOL = "find_tools", "call_tool"
OF_RECORDS = ("log_patterns", "log_search", "trace_times", "trace_search", "trace_get")
OF_EVIDENCE = ("evidence_read", "evidence_summary", "python_repl", "knowledge_search")
OWN_TOOLS = frozenset({*OF_RECORDS, *OF_EVIDENCE, "triage", "submit_diagnosis", STORE_TOOL, FIND_TOOLS, CALL_TOOL})
"""Names that no pack's tool can have."""
OF_TRIAGE = ("system_map", "change_timeline", "series_compare", "triage_again")
"""These give way to a pack's or a caller's tool of the same name."""
