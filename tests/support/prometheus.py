"""Loads made-up history into a real Prometheus, by remote write."""

import struct
import time
from itertools import pairwise
from urllib.parse import urlencode

import cramjam
import numpy as np

from lab.servers import fetch

# So that samples may arrive in any order.
CONFIG = {"storage": {"tsdb": {"out_of_order_time_window": "100y"}}}
BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
FIRST_NATIVE, NATIVE_BUCKETS = -9, 14  # from 2 ms to 16 s
BATCH = 200  # series in one request


def _varint(number):
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def _field(number, payload):
    return bytes([number << 3 | 2]) + _varint(len(payload)) + payload


def _zigzag(number):
    return _varint(number << 1 ^ number >> 63)


def _native(row):
    """A native histogram's count, sum, span and buckets. In schema 0, each bucket ends at twice the one before."""
    counts = [int(count) for count in row[:-1]]
    span = b"\x08" + _zigzag(FIRST_NATIVE) + b"\x10" + _varint(len(counts))
    deltas = b"".join(_zigzag(count - before) for before, count in pairwise([0, *counts]))
    return b"\x08" + _varint(sum(counts)), struct.pack("<d", row[-1]), span, deltas


def _pushed_histogram(row, stamp):
    count, total, span, deltas = _native(row)
    return _field(4, b"".join([count, b"\x19", total, _field(11, span), _field(12, deltas), b"\x78", stamp[1:]]))


def _labels(labels):
    return b"".join(
        _field(1, _field(1, name.encode()) + _field(2, str(labels[name]).encode())) for name in sorted(labels)
    )


def exposition(times, series):
    """The native histograms of one metric as a target's answer to a scrape, each sample with its own time."""
    samples = []
    for labels, values in series:
        own = _labels({name: value for name, value in labels.items() if name != "__name__"})
        for moment, row in zip(times, values, strict=True):
            count, total, span, deltas = _native(row)
            histogram = b"".join([count, b"\x11", total, _field(12, span), _field(13, deltas)])
            samples.append(_field(4, own + b"\x30" + _varint(round(moment * 1000)) + _field(7, histogram)))
    family = b"".join([_field(1, series[0][0]["__name__"].encode()), b"\x18\x04", *samples])
    return _varint(len(family)) + family


def write(url, times, series):
    """`series` holds (labels, values) pairs; NaN is a sample that was never taken.

    A native histogram has a row for each time, of its buckets' counts and then its sum.
    """
    stamps = [b"\x10" + _varint(round(moment * 1000)) for moment in times]
    encoded = []
    for labels, values in series:
        if np.ndim(values) == 2:
            samples = map(_pushed_histogram, values, stamps)
        else:
            pairs = zip(np.broadcast_to(values, len(times)).tolist(), stamps, strict=True)
            samples = (
                _field(2, b"\x09" + struct.pack("<d", level) + stamp) for level, stamp in pairs if level == level
            )
        encoded.append(_field(1, b"".join([_labels(labels), *samples])))
    headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
    for first in range(0, len(encoded), BATCH):
        body = bytes(cramjam.snappy.compress_raw(b"".join(encoded[first : first + BATCH])))
        fetch(f"{url}/api/v1/write", body, headers)


class History:
    """An hour of samples in which something goes wrong 12 minutes before the end."""

    def __init__(self, url, *, step=15, points=240, recent=False):
        self.url, self.step, self.series = url, step, []
        self.end = time.time() if recent else 1_700_000_000
        self.times = self.end - step * np.arange(points)[::-1]
        self.onset = self.times[-points // 5]
        self.after = self.times >= self.onset
        self._random = np.random.default_rng(1)

    def level(self, before, after=None, noise=0.03):
        values = np.where(self.after, before if after is None else after, before)
        return values * (1 + noise * self._random.standard_normal(len(self.times)))

    def gauge(self, name, values, /, **labels):
        self.series.append(({"__name__": name, **labels}, values))

    def counter(self, name, rate, /, **labels):
        rate = np.broadcast_to(rate, len(self.times))
        self.gauge(name, np.where(np.isnan(rate), np.nan, np.nancumsum(rate * self.step)), **labels)

    def histogram(self, name, rate, seconds, *, scale=1, **labels):
        """Requests whose durations spread around `seconds`; `scale` is 1000 for a metric in milliseconds."""
        for edge in (*BUCKETS, np.inf):
            share = 1 / (1 + (seconds / edge) ** 4)
            self.counter(f"{name}_bucket", rate * share, le=f"{edge * scale:g}".replace("inf", "+Inf"), **labels)
        self.counter(f"{name}_count", rate, **labels)
        self.counter(f"{name}_sum", rate * seconds * scale, **labels)

    def native(self, name, rate, seconds, **labels):
        """The same requests as one native histogram."""
        rate, seconds = (np.broadcast_to(part, len(self.times))[:, None] for part in (rate, seconds))
        below = 1 / (1 + (seconds / 2.0 ** (FIRST_NATIVE + np.arange(NATIVE_BUCKETS))) ** 4)
        shares = np.hstack([np.diff(below, prepend=0), seconds])
        self.gauge(name, np.cumsum(shares * rate * self.step, axis=0), **labels)

    def load(self):
        write(self.url, self.times, self.series)
        self.series = []
        return self

    def alert(self, name, expression, **labels):
        """The payload that Alertmanager would send, five minutes after the onset."""
        source = expression and f"{self.url}/graph?{urlencode({'g0.expr': expression, 'g0.tab': 1})}"
        alert = {
            "status": "firing",
            "labels": {"alertname": name, **labels},
            "startsAt": time.strftime("%Y-%m-%dT%H:%M:%S.000000123Z", time.gmtime(self.onset + 300)),
            "endsAt": "0001-01-01T00:00:00Z",
            "generatorURL": source,
        }
        return {"version": "4", "status": "firing", "alerts": [alert]}
