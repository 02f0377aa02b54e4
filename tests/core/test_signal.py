import pytest

from rootcall.core.metrics import meaning_of
from rootcall.core.signal import subject_of, workload_of


@pytest.mark.parametrize(
    ("pod", "workload"),
    [
        ("cart-api-7d9f8b6c5-x2k4q", "cart-api"),
        ("fluent-bit-x2k4q", "fluent-bit"),
        ("db-0", "db"),
        ("backup-29104560-x2k4q", "backup"),
        ("redis-cache", "redis-cache"),
    ],
)
def test_a_pod_belongs_to_its_workload(pod, workload):
    assert workload_of(pod) == workload


def test_an_exporters_own_labels_are_not_the_subject():
    labels = {"job": "node-exporter", "pod": "node-exporter-x2k4q", "namespace": "monitoring", "instance": "n1:9100"}
    assert subject_of(labels).model_dump() == {"kind": "Host", "cluster": None, "namespace": None, "name": "n1"}


@pytest.mark.parametrize(
    ("name", "meaning"),
    [
        ("ServerLatencyP95(s)", ("latency", "s", None)),
        ("to_Cart_latency_ms", ("call_latency", "ms", "Cart")),
        ("client_latency", ("other", "none", None)),
        ("error_rate", ("errors", "none", None)),
        ("errors", ("error_count", "none", None)),
        ("availability_pct", ("success", "percent", None)),
        ("cpu_limit", ("other", "none", None)),
        ("MEMORY_BYTES", ("memory", "bytes", None)),
        ("ingress_rate", ("traffic", "none", None)),
        ("messages_per_second", ("traffic", "per_second", None)),
        ("ingress_error_rate", ("errors", "none", None)),
        ("interest_rate", ("other", "none", None)),
        ("disk_write_bytes", ("disk", "bytes", None)),
        ("NetworkIn", ("network", "none", None)),
        ("network_receive_bytes", ("network", "bytes", None)),
        ("network_receive_errors", ("error_count", "none", None)),
        ("members", ("other", "none", None)),
    ],
)
def test_a_name_says_what_a_series_measures(name, meaning):
    assert meaning_of(name) == meaning
