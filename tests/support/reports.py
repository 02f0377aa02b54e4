def gist(report):
    """What two investigations of one incident must agree on; evidence ids may differ."""
    diagnosis = report.diagnosis.model_dump(exclude={"facts"})
    suspects = [(suspect.component, suspect.score, suspect.cause) for suspect in report.suspects]
    return diagnosis, [fact.text for fact in report.diagnosis.facts], suspects, report.path, report.onset
