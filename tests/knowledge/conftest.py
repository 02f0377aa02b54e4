import pytest

from tests.support.knowledge import Team, write

RUNBOOKS = {
    "disk.md": "# Disk is full\n\nWrites fail with ENOSPC.\n\n## Fix\n\nPrune old images.\n",
    "certificates.md": "# Certificate expiry\n\nOrder a new one from the CA.\n",
    "payment/latency.md": "# Payment is slow\n\nThe signer may hold 73 locks.\n\n## Fix\n\nRestart signer-proxy.\n",
    "catalog/latency.md": "# Catalog is slow\n\nThe cache is cold.\n\n## Fix\n\nWarm it.\n",
}


@pytest.fixture
def team(tmp_path):
    write(tmp_path / "runbooks", RUNBOOKS)
    return Team(knowledge={"folders": [tmp_path / "runbooks"]})
