"""A real VictoriaMetrics on loopback, as a single node."""

from lab.servers import Process, fetch, free_port, program


class VictoriaMetrics(Process):
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        flags = [f"-httpListenAddr={address}", f"-storageDataPath={folder / 'data'}", "-retentionPeriod=100y"]
        super().__init__([program("victoria-metrics"), *flags], folder / "victoria-metrics.log")
        self.wait_until_up(f"{self.url}/health")

    def flush(self):
        """Makes what was written searchable now, and not in a few seconds."""
        fetch(f"{self.url}/internal/force_flush")
