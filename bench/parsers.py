"""Whether reading each format takes time and memory in proportion to its size: `python -m bench.parsers [WORD]`.

Each file is read at a usual size and at ten times that, in one run. It fails if a cost for each byte grows by half.
"""

import gc
import io
import json
import sys
import tarfile
import time
import tracemalloc

from rootcall.packs.bundle import read_bundle
from tests.support import saved

FACTOR = 10
MOST_GROWTH = 1.5
TRIES = 3
USUAL = {"kubectl describe": 100, "kubectl get": 300, "dump with a warning": 300, "Jaeger": 1000, "OTLP": 1000}
USUAL_ROWS = 2000


def support_bundle(count):
    pods = saved.pods(count)
    files = {"pods/shop.json": json.dumps({"kind": "PodList", "items": pods})}
    files |= {f"pods/logs/shop/{pod['metadata']['name']}/app.log": saved.log() for pod in pods}
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"support/cluster-resources/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def many_series(count):
    """A reply that grows by its series, where the other grows by its samples."""
    samples = [(moment, seconds) for moment, seconds, _ in saved.latencies(60)]
    return saved.reply(({"__name__": "latency_seconds", "job": f"service{n}"}, samples) for n in range(count))


def cost(name, content):
    """Return the file's bytes, the least CPU seconds of a few reads, and the most bytes held during one."""
    data, seconds = content if isinstance(content, bytes) else content.encode(), []
    for _ in range(TRIES):
        gc.collect()
        began = time.process_time()
        read_bundle((name, io.BytesIO(data)))
        seconds.append(time.process_time() - began)
    tracemalloc.start()
    read_bundle((name, io.BytesIO(data)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return len(data), min(seconds), peak


def main():
    gc.set_threshold(100_000, 10, 10)  # as the command does
    formats = {kind: (write, name, USUAL.get(kind, USUAL_ROWS)) for kind, (write, name, *_) in saved.FORMATS.items()}
    formats |= {"reply of many series": (many_series, "range.json", 200), "support bundle": (support_bundle, "x", 50)}
    print(f"{'':22}{'MiB':>7}{'CPU s':>8}{'peak MiB':>10}   at {FACTOR} times the size, each byte's time and memory")
    too_steep = []
    for kind, (write, name, count) in formats.items():
        if all(word.lower() in kind.lower() for word in sys.argv[1:]):
            (size, seconds, peak), large = cost(name, write(count)), cost(name, write(FACTOR * count))
            growth = [large[1] / seconds * size / large[0], large[2] / peak * size / large[0]]
            figures = f"{large[0] / 2**20:7.1f}{large[1]:8.2f}{large[2] / 2**20:10.0f}"
            print(f"{kind:22}{figures}   {growth[0]:.2f}× and {growth[1]:.2f}×", flush=True)
            too_steep += [kind] if max(growth) > MOST_GROWTH else []
    sys.exit(f"Not linear: {', '.join(too_steep)}" if too_steep else 0)


if __name__ == "__main__":
    main()
