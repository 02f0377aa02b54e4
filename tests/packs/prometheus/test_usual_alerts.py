"""Pages that are not about latency, with rules as kube-prometheus and the node mixin shape them."""

import numpy as np
import pytest

import rootcall
from rootcall.core.times import clock

KSM = {"job": "kube-state-metrics", "namespace": "shop", "service": "prom-kube-state-metrics"}
NODE = {"job": "node-exporter", "instance": "node-3:9100", "namespace": "monitoring", "pod": "node-exporter-x2k4q"}
POD = {"namespace": "shop", "pod": "cart-7d9f8b6c5-x2k4q", "container": "app"}
CLAIM = {"job": "kubelet", "namespace": "shop", "persistentvolumeclaim": "data-db-0"}


def step(before, after):
    return lambda history: history.level(before, after, noise=0)


def slide(at_onset, per_hour):
    return lambda history: at_onset + per_hour * (history.times - history.onset + 1) / 3600


def rate(before, after):
    return lambda history: np.cumsum(history.level(before, after, noise=0)) * history.step


def flat(value):
    return step(value, value)


# Each: the rule, its labels, its metrics, then the subject, the cause and words that the report must hold.
ALERTS = {
    "KubePersistentVolumeFillingUp": (
        "(kubelet_volume_stats_available_bytes / kubelet_volume_stats_capacity_bytes) < 0.15"
        " and predict_linear(kubelet_volume_stats_available_bytes[6h], 4 * 24 * 3600) < 0"
        " unless on (namespace, persistentvolumeclaim) kube_persistentvolumeclaim_access_mode == 1",
        CLAIM,
        {"kubelet_volume_stats_available_bytes": slide(15e9, -5e9), "kubelet_volume_stats_capacity_bytes": flat(1e11)},
        ("data-db-0", "disk_pressure", "falling by 5 points an hour, which reaches 0% in 2h48m"),
    ),
    "NodeFilesystemAlmostOutOfSpace": (
        '(node_filesystem_avail_bytes{fstype!=""} / node_filesystem_size_bytes * 100 < 5'
        " and node_filesystem_readonly == 0)",
        NODE | {"mountpoint": "/var", "fstype": "ext4"},
        {
            "node_filesystem_avail_bytes": slide(5e9, -2e9),
            "node_filesystem_size_bytes": flat(1e11),
            "node_filesystem_readonly": flat(0),
        },
        ("node-3", "disk_pressure", "mountpoint=/var"),
    ),
    "NodeFilesystemAlmostOutOfFiles": (
        "node_filesystem_files_free / node_filesystem_files * 100 < 3",
        NODE,
        {"node_filesystem_files_free": slide(3e4, -3e4), "node_filesystem_files": flat(1e6)},
        ("node-3", "disk_pressure", "reaches 0% in 48m"),
    ),
    "TargetDown": (
        "100 * (count by (job, namespace) (up == 0) / count by (job, namespace) (up)) > 10",
        {"job": "mailer", "namespace": "shop"},
        {"up": step(1, 0)},
        ("mailer", "dependency_down", "is 100%"),
    ),
    "KubeJobFailed": (
        "kube_job_failed > 0",
        KSM | {"job_name": "backup-2910"},
        {"kube_job_failed": step(0, 1)},
        ("backup-2910", "job_failed", "it was 0 until"),
    ),
    "CPUThrottlingHigh": (
        "sum by (container, pod, namespace) (increase(container_cpu_cfs_throttled_periods_total[1m]))"
        " / sum by (container, pod, namespace) (increase(container_cpu_cfs_periods_total[1m])) > (25 / 100)",
        POD,
        {"container_cpu_cfs_throttled_periods_total": rate(0.2, 8), "container_cpu_cfs_periods_total": rate(10, 10)},
        ("cart", "cpu_saturation", "is 80% (the rule: > 25%)"),
    ),
    "CertificateExpiring": (
        "probe_ssl_earliest_cert_expiry - time() < 86400 * 7",
        {"job": "blackbox", "instance": "https://shop.example"},
        {"probe_ssl_earliest_cert_expiry": lambda history: history.onset + 7 * 86400 - 1},
        ("shop.example", "certificate_expiry", "runs out in 6d23h"),
    ),
    "KubePodCrashLooping": (
        'max_over_time(kube_pod_container_status_waiting_reason{reason="CrashLoopBackOff"}[5m]) >= 1',
        KSM | POD | {"reason": "CrashLoopBackOff"},
        {
            "kube_pod_container_status_waiting_reason": step(np.nan, 1),
            "kube_pod_container_status_restarts_total": rate(0, 0.01),
        },
        ("cart", "crash", "cart restarts in 10 minutes went from 0"),
    ),
    "KubeDeploymentReplicasMismatch": (
        "(kube_deployment_spec_replicas > kube_deployment_status_replicas_available)"
        " and (changes(kube_deployment_status_replicas_updated[10m]) == 0)",
        KSM | {"deployment": "cart"},
        {
            "kube_deployment_spec_replicas": flat(4),
            "kube_deployment_status_replicas_available": step(4, 1),
            "kube_deployment_status_replicas_updated": flat(4),
        },
        ("cart", "dependency_down", "from 100% to 25%"),
    ),
    "KubeNodeNotReady": (
        'kube_node_status_condition{condition="Ready",status="true"} == 0',
        KSM | {"node": "node-3", "condition": "Ready", "status": "true"},
        {"kube_node_status_condition": step(1, 0)},
        ("node-3", "dependency_down", "it was 1 until"),
    ),
    "NodeMemoryHighUtilization": (
        "100 - (node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes * 100) > 90",
        NODE,
        {"node_memory_MemAvailable_bytes": slide(1e9, -2e9), "node_memory_MemTotal_bytes": flat(1e10)},
        ("node-3", "memory_pressure", "rising by 20 points an hour, which reaches 100% in 18m"),
    ),
    "NodeCPUHighUsage": (
        'sum without (mode) (avg without (cpu) (rate(node_cpu_seconds_total{mode!="idle"}[30s]))) * 100 > 90',
        NODE | {"mode": "user", "cpu": "0"},
        {"node_cpu_seconds_total": rate(0.3, 0.97)},
        ("node-3", "cpu_saturation", "is 97%"),
    ),
    "NodeClockSkewDetected": (
        "(node_timex_offset_seconds > 0.05 and deriv(node_timex_offset_seconds[5m]) >= 0)"
        " or (node_timex_offset_seconds < -0.05 and deriv(node_timex_offset_seconds[5m]) <= 0)",
        NODE,
        {"node_timex_offset_seconds": slide(0.05, 0.06)},
        ("node-3", "clock_skew", "rising by 60 ms an hour"),
    ),
    "NodeHighNumberConntrackEntriesUsed": (
        "(node_nf_conntrack_entries / node_nf_conntrack_entries_limit) > 0.75",
        NODE,
        {"node_nf_conntrack_entries": slide(75_000, 30_000), "node_nf_conntrack_entries_limit": flat(1e5)},
        ("node-3", "connection_exhaustion", "rising by 30 points an hour"),
    ),
    "KubeQuotaAlmostFull": (
        "kube_resourcequota_used / kube_resourcequota_hard > 0.9 < 1",
        KSM | {"resourcequota": "compute", "resource": "limits.cpu"},
        {"kube_resourcequota_used": step(5, 9.5), "kube_resourcequota_hard": flat(10)},
        ("compute", "capacity", "is 95% (the rule: > 90%)"),
    ),
    "PostgresReplicationLag": (
        "pg_replication_lag_seconds > 30",
        {"job": "postgres", "service": "orders-db"},
        {"pg_replication_lag_seconds": slide(30, 36)},
        ("orders-db", "replication_lag", "rising by 36 s an hour"),
    ),
}


@pytest.mark.parametrize("name", ALERTS)
def test_the_report_says_which_subject_since_when_how_fast_and_what_else_changed(history, name):
    rule, labels, metrics, (subject, cause, words) = ALERTS[name]
    for metric, values in metrics.items():
        history.gauge(metric, values(history), **labels)
    history.gauge("import_backlog", history.level(3, 900), job="importer")
    payload = history.load().alert(
        name, rule, **{key: value for key, value in labels.items() if key not in ("mode", "cpu")}
    )
    diagnosis = rootcall.investigate(alert=payload, prometheus=history.url).diagnosis
    told = " ".join(fact.text for fact in diagnosis.facts)
    assert (diagnosis.outcome, diagnosis.component, diagnosis.cause) == ("cause_found", subject, cause)
    assert any(f"firing since {clock(history.onset + late)}" in told for late in range(46))
    assert words in told
    assert "Meanwhile, importer import_backlog went from" in told


def test_an_unknown_alert_that_still_holds_is_never_no_incident_and_its_rule_is_found_by_name(history):
    history.gauge("queue_depth", 250, job="mailer")
    history.gauge("up", 1, job="mailer")
    diagnosis = rootcall.investigate(
        alert=history.load().alert("QueueLong", "", job="mailer"), prometheus=history.url
    ).diagnosis
    assert (diagnosis.outcome, diagnosis.component) == ("inconclusive", "mailer")
    assert "is 250 (the rule: > 100); firing since before" in diagnosis.summary
    assert "it is steady" in diagnosis.summary


def test_an_alert_that_cannot_be_checked_is_not_called_healthy_but_one_that_cleared_is(history):
    history.gauge("queue_depth", 5, job="mailer")
    history.gauge("up", 1, job="mailer")
    history.load()
    outcomes = [
        rootcall.investigate(alert=history.alert(name, "", job="mailer"), prometheus=history.url).diagnosis.outcome
        for name in ("Unheard", "QueueLong")
    ]
    assert outcomes == ["inconclusive", "no_incident"]
