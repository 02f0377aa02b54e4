_CITED = {"__all__": {"citations"}}
_OF_FAULTS = {"__all__": {"facts": _CITED}}
_CITATIONS = {"facts": True, "history": _CITED, "faults": _OF_FAULTS, "unrelated": _OF_FAULTS}


def gist(report):
    """What two investigations of one incident must agree on; evidence ids may differ."""
    diagnosis = report.diagnosis.model_dump(exclude=_CITATIONS)
    suspects = [(suspect.component, suspect.score, suspect.cause) for suspect in report.suspects]
    return diagnosis, [fact.text for fact in report.diagnosis.facts], suspects, report.path, report.onset
