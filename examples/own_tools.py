"""Investigates a bundle from Python, and gives the model a tool of your own.

    python examples/own_tools.py src/rootcall/app/demo.zip

With ROOTCALL_MODEL set, a model digs further and may call `recent_deploys`. Without it, triage answers.
"""

import sys
from typing import Annotated

import rootcall

DEPLOYS = {
    "storefront": [{"version": "v1.8.0", "note": "add a column to orders"}],
    "payment": [{"version": "v2.3.1", "note": "raise the key-stretching rounds"}],
}


def recent_deploys(service: Annotated[str, "the service's name"]) -> list[dict[str, str]]:
    """What was deployed to a service today."""
    return DEPLOYS.get(service, [])


report = rootcall.investigate(bundle=sys.argv[1], tools=[recent_deploys])
diagnosis = report.diagnosis
print(f"{diagnosis.component} ({diagnosis.author}, confidence {diagnosis.confidence}): {diagnosis.summary}")
for fact in diagnosis.facts:
    print("-", fact.text, [citation.evidence for citation in fact.citations])

if report.model:
    print(rootcall.ask("What should I look at first?", case=report.case, tools=[recent_deploys]).text)
