"""A small real system to break: five HTTP services under load, with Prometheus and Alertmanager."""
