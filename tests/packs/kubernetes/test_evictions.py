import copy

from lab.manifests import deployment
from tests.packs.kubernetes.recorded import event, investigated, run


def test_a_pod_that_exits_cleanly_when_it_is_evicted_is_found_by_its_event():
    *objects, gone = run(deployment("render"))
    successor = copy.deepcopy(gone)
    successor["metadata"]["name"] = "render-5d8f7b9c6d-b7n2z"
    gone["status"] = {"phase": "Succeeded"}
    evicted = event("render", "Evicted", 'Usage of EmptyDir volume "tmp" exceeds the limit "1Gi".')
    diagnosis = investigated([*objects, gone, successor, evicted]).diagnosis
    assert (diagnosis.component, diagnosis.cause) == ("render", "disk_pressure")
