from lab.manifests import deployment
from rootcall.app.intake import read_bundle
from rootcall.cases.steps import investigate
from rootcall.core.case_options import CaseOptions
from rootcall.plugin import AccessRole, Caller, Signal, SignalKind
from tests.packs.kubernetes.recorded import bundle_of, crashing, run
from tests.support.plugins import with_runtime


def test_a_confined_case_says_that_its_confinement_and_not_the_credentials_hid_the_nodes():
    bundle = read_bundle(bundle_of(run(deployment("api"), crashing())))
    terms = CaseOptions(caller=Caller(name="bo", role=AccessRole.OPERATOR, namespaces=("shop",)), namespace="shop")

    def work(runtime):
        signal = Signal(kind=SignalKind.QUESTION, title="Why?", time=bundle.window.end)
        return investigate(runtime.open(signal, bundle.window, terms))

    diagnosis = with_runtime(work, bundle=bundle).diagnosis
    assert diagnosis.component == "api"
    (gap,) = [text for text in diagnosis.blind_spots if "nodes" in text]
    assert gap.startswith("This case is confined to the namespace shop, so it could not see nodes")
