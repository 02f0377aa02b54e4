import rootcall
from tests.support.bundles import Incident
from tests.support.models import agree, call


def test_the_model_gets_patterns_and_span_times_as_tools(tmp_path, scripted):
    model = scripted(
        call("log_patterns", service="cart"),
        call("log_search", text="vault"),
        call("trace_times"),
        call("trace_search", service="payment"),
        call("trace_get", trace_id="t89"),
        agree,
    )
    rootcall.investigate(bundle=Incident().traced(error="cart", gap="payment").write(tmp_path / "b"), **model.options)
    patterns, search, times, spans, trace = (seen.last.splitlines()[1:] for seen in model.seen[1:6])
    assert patterns[1] == "new: 0 before, 29 after: cart: ERROR cannot reach the vault"
    assert patterns[2].startswith("vanished: 58 before, 0 after")
    assert search[1].startswith("29x")
    assert times[1].startswith("gap from checkout to payment: median 2 ms (n=58) before, 302 ms")
    assert spans[1].startswith("payment GET /: 90x")
    assert [line.split()[0] for line in trace[:5]] == [
        "frontend",
        ".frontend",
        "..checkout",
        "...checkout",
        "....payment",
    ]
