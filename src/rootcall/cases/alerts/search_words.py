"""The text by which a search finds one alert of a case."""

from rootcall.core.alerts import Alert
from rootcall.gateway import Redactor
from rootcall.store.search import searchable

CACHED_CHARACTERS = 300  # the redactor remembers what `named` is given, so longer texts go another way


def alert_words(alert: Alert, redactor: Redactor) -> str:
    """Return its labels and annotations, redacted. A secret is also taken out of the texts that it was copied into."""
    texts, secrets = [], []
    for name, text in (*alert.labels.items(), *alert.annotations.items()):
        if len(text) <= CACHED_CHARACTERS:
            clean = redactor.named(name, text)
        else:
            (clean,) = redactor.data({name: text}).values()
        if clean != text and redactor.kind_of(name):
            secrets.append(text)
        texts.append(clean)
    for secret in secrets:
        texts = [text.replace(secret, " ") for text in texts]
    return searchable(texts)
