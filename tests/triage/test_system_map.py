import pytest

from rootcall.core.entities import Entity, Relation, same_entity
from rootcall.core.telemetry import Telemetry
from rootcall.triage.graph import Link
from rootcall.triage.system_map import SystemMap
from tests.support.scenes import alert, cluster_of, edge, question, thing


def map_of(names=(), signal=None, **fields):
    return SystemMap(Telemetry(**fields), names, signal or question())


def test_kinds_and_unsaid_places_are_no_difference_but_another_place_is():
    assert same_entity(thing("Cart"), thing("cart", "Service", None))
    assert not same_entity(thing("cart"), thing("cart", namespace="staging"))
    assert not same_entity(thing("cart", cluster="eu"), thing("cart", cluster="us"))


def test_a_job_a_service_and_a_bare_name_resolve_to_the_workload_behind_them():
    workload = Entity(subject=thing("cart"), aliases=("cart-svc", "10.0.0.7:8080"))
    system = map_of(["cart-svc", "Cart"], entities=(workload,), subjects={"job": thing("cart-svc", "Service")})
    assert list(system.nodes) == ["cart"]
    assert {system.key(name) for name in ("cart-svc", "Cart", "job")} == {"cart"}
    assert system.nodes["cart"].subject.kind == "Deployment"


@pytest.mark.parametrize(
    "address", ["cart", "cart:8080", "http://cart.shop.svc.cluster.local/x", "cart.shop", "cart-7d9f8b6c5-x2k4q"]
)
def test_an_address_finds_its_entity(address):
    assert map_of(entities=cluster_of("cart", "web")).named(address, "web") == ["cart"]


@pytest.mark.parametrize("address", ["cart.example.com", "127.0.0.1:8080", "localhost"])
def test_an_outside_or_a_loopback_host_is_not_taken_for_an_entity(address):
    local = Entity(subject=thing("db"), aliases=("127.0.0.1:5432",))
    assert map_of(entities=(*cluster_of("cart", "web"), local)).named(address, "web") == []


def test_namesakes_stay_apart_and_a_bare_name_joins_neither():
    system = map_of(["cart"], entities=(*cluster_of("cart", cluster="eu"), *cluster_of("cart", cluster="us")))
    assert len(system.nodes) == 3
    assert {subject.cluster for subject in system.ambiguous["cart"]} == {"eu", "us"}


def test_the_signals_cluster_says_which_namesake_a_bare_name_is():
    entities = (*cluster_of("cart", cluster="eu"), *cluster_of("cart", cluster="us"))
    assert map_of(["cart"], alert(cluster="eu"), entities=entities).key("cart") == "eu/cart"
    lone = map_of(["cart"], alert(cluster="eu"), entities=cluster_of("cart", cluster="us"))
    assert lone.key("cart") != lone.key_of(thing("cart", cluster="us"))


def test_software_is_known_by_what_a_source_says_before_what_a_name_suggests():
    named, stated = Entity(subject=thing("orders-mariadb")), Entity(subject=thing("ledger"), technology="mysql")
    assert map_of(entities=(named,)).running("mysql") == ["orders-mariadb"]
    assert map_of(entities=(named, stated)).running("mysql") == ["ledger"]


def test_bare_edges_and_typed_ones_meet_on_one_map():
    system = map_of(entities=cluster_of("web", "api"), edges=(("web", "api"),), relations=(edge("api", "db"),))
    assert system.links == [Link("api", Relation.CALLS, "db"), Link("web", Relation.CALLS, "api")]


def test_trouble_travels_against_a_call_and_both_ways_between_a_queue_and_its_consumer():
    assert list(Link("web", Relation.CALLS, "api").dependencies()) == [("web", "api")]
    assert list(Link("api-1", Relation.INSTANCE_OF, "api").dependencies()) == [("api", "api-1")]
    assert ("jobs", "worker") in Link("worker", Relation.CONSUMES, "jobs").dependencies()


@pytest.mark.parametrize(
    ("folders", "owner"),
    [
        ({"blue": "cart"}, "cart"),
        ({"blue": "apps"}, "blue"),
        ({"blue": "cart", "web": "cart"}, "blue"),  # the folder is a whole project's
    ],
)
def test_an_unknown_log_in_a_services_folder_is_one_of_its_instances(folders, owner):
    telemetry = Telemetry(entities=cluster_of("cart", "web"), folders=folders)
    assert SystemMap(telemetry, (), question(), dict.fromkeys(folders, ())).key("blue") == owner
