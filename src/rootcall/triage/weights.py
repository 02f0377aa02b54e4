"""What each kind of evidence is worth to the ranking. Packs say what they saw, and only this file weighs it."""

from rootcall.triage.observations import SymptomKind

# Callers share a callee's latency and errors, but not its CPU, so what cannot spread weighs more.
WEIGHTS = {
    SymptomKind.FINDING: 2.0,
    SymptomKind.DOWN: 2.0,
    SymptomKind.LOGGED: 1.7,
    SymptomKind.RESOURCE: 1.5,
    SymptomKind.GAP: 1.3,
    SymptomKind.FLOW: 1.2,
    SymptomKind.SLOW: 1.0,
    SymptomKind.FAILING: 1.0,
    SymptomKind.OWN_TIME: 1.0,
    SymptomKind.STALL: 1.0,
    SymptomKind.SURGE: 1.0,
    SymptomKind.BACKLOG: 1.0,
    SymptomKind.HOSTED: 1.0,
    SymptomKind.RESTART: 0.6,
    SymptomKind.CHANGE: 1.0,
}
SUPPORT = 0.4  # what each further kind of evidence adds, beside the strongest

# What a finding scores, by its role. A condition that was inferred counts for less than one that was seen.
SEEN_CONDITION = 0.9
INFERRED_CONDITION = 0.7
GRAVE_SYMPTOM = 0.55  # such as a crash loop: plainly a fault, though its cause may lie elsewhere
WARNED_CONDITION = 0.3
WARNED_SYMPTOM = 0.21  # enough to forbid "no incident", and no more

EXPLAINED = 0.85  # the most of a symptom that a dependency can take over
ASIDE = 0.3  # multiplies a measurement that does not bear on the anchor
UNTIED = 0.1  # the same for a condition, which would otherwise outweigh any symptom that does bear on it
UNSEEN = 0.6  # multiplies errors that may be a callee's, where callees' errors are not measured
LATE = 0.5  # multiplies trouble that began long after the symptom, or long before it
HOSTING = 1.2  # a node outranks the worst of its tenants by this factor, when most of them are in trouble

ALARM = 0.25  # a score below this is what healthy systems show
ALERTED_ALARM = 0.18  # less will do on the path of an alert, since its rule has already seen something

# How often a change made elsewhere is behind an entity's trouble, beside one made to the entity itself at that time.
CALLEE_CHANGE = 0.3  # for each call on the way
CALLER_CHANGE = 0.2
SHARED_CHANGE = 0.4
UNKNOWN_CHANGE = 0.1
# What multiplies those odds.
FELLOW = 30.0  # times the figure above for another entity, whose trouble began at the same time
NAMED_CHANGE = 6.0  # the errors name what was changed
CHANGED_CALLS = 25.0  # the caller makes many more calls for each request than it did, or far fewer
RETRIED_CALLS = 3.0  # the same, where they fail
SAME_CALLS = 0.1  # it makes as many as before, so only their weight could have changed
HASTY_ANSWERS = 10.0  # a callee answers far too soon to have done its work
NOT_CALLED = 0.1  # the requests now fail before they get to that callee
ONE_VERSION = 10.0  # only one version or instance is in trouble
BOTH_VERSIONS = 0.05  # the old version fails beside the new
TOO_EARLY = 0.03  # the trouble began first, so the change would have to have been recorded late
# The odds, for each second, of trouble that no change brought about.
UNCHANGED = 0.0005
UNCHANGED_CONDITION = 0.01  # where a limit was seen to be reached
