"""Against moto. Throttling and empty pages, which it never gives, are staged in front of it."""

import json

import pytest

from lab.servers import fetch
from rootcall.plugin import LogLine
from tests.support.records import Hour, called, investigated, verdict

pytestmark = [pytest.mark.anyio, pytest.mark.servers]


def put(aws, hour, metric, dimensions, before, after, namespace="AWS/Lambda"):
    """A point a minute; None is no point."""
    times = range(int(hour.window.start) // 60 * 60, int(hour.end), 60)
    levels = [(time, after if time >= hour.onset else before) for time in times]
    named = [{"Name": name, "Value": value} for name, value in dimensions.items()]
    data = [
        {"MetricName": metric, "Dimensions": named, "Timestamp": time, "Value": level * (1 + time % 7 / 200)}
        for time, level in levels
        if level is not None
    ]
    aws.metrics.put_metric_data(Namespace=namespace, MetricData=data)


def test_an_alarm_on_one_function_is_traced_to_the_one_that_slowed_it(aws):
    hour = Hour(0)
    for name, usual, now in (("orders", 90, 490), ("payment", 20, 420), ("mail", 30, 30)):
        put(aws, hour, "Duration", {"FunctionName": name}, usual, now)
    aws.metrics.put_metric_alarm(
        AlarmName="orders-slow",
        Namespace="AWS/Lambda",
        MetricName="Duration",
        Dimensions=[{"Name": "FunctionName", "Value": "orders"}],
        Statistic="Average",
        Period=60,
        EvaluationPeriods=3,
        Threshold=300,
        ComparisonOperator="GreaterThanThreshold",
    )
    aws.metrics.set_alarm_state(AlarmName="orders-slow", StateValue="ALARM", StateReason="Threshold Crossed")
    report = investigated('ALARM: "orders-slow" in EU', cloudwatch=aws.settings | {"use": ["metrics", "alarms"]})
    assert (*verdict(report), report.path) == ("cause_found", "payment", ("payment", "orders"))
    assert "(the rule: > 300 ms)" in report.diagnosis.facts[-1].text


def test_errors_that_were_never_reported_before_count_as_none_and_zones_are_not_counted_twice(aws):
    hour, group = Hour(0), {"LoadBalancer": "app/shop/50dc6c49", "TargetGroup": "targetgroup/checkout/73e2d6bc"}
    for dimensions in (group, group | {"AvailabilityZone": "eu-west-1a"}):
        put(aws, hour, "RequestCount", dimensions, 600, 600, "AWS/ApplicationELB")
        put(aws, hour, "HTTPCode_Target_5XX_Count", dimensions, None, 200, "AWS/ApplicationELB")
    report = investigated(cloudwatch=aws.settings | {"use": ["metrics"]})
    assert (*verdict(report), report.diagnosis.cause) == ("cause_found", "checkout", "errors")
    assert "AvailabilityZone" not in report.diagnosis.facts[0].citations[0].quote


async def test_a_model_can_list_and_search(aws):
    hour = Hour(20, failing="payment")
    aws.add_lines(hour.lines)
    put(aws, hour, "Wait", {"Queue": "mail"}, 1, 9, "Shop")
    packs = {"cloudwatch": aws.settings}
    assert (await called(packs, hour.window, "cloudwatch_logs", group="/ecs/c*")).data == [
        "/ecs/catalog",
        "/ecs/checkout",
    ]
    found = await called(packs, hour.window, "cloudwatch_logs", group="/ecs/payment", pattern="ledger")
    assert found.data.rows == [line for line in hour.lines if "ledger" in line.message]
    assert "#logsV2:log-groups/log-group/$252Fecs$252Fpayment/log-events$3Fstart$3D" in found.link
    assert "does not exist" in (await called(packs, hour.window, "cloudwatch_logs", group="/nothing")).digest
    assert (await called(packs, hour.window, "cloudwatch_metrics", namespace="Shop")).data == ["Wait by Queue"]


def test_the_group_that_the_signal_names_is_read_first_and_those_left_out_are_named(aws):
    aws.add_lines(Hour(100, failing="payment").lines)
    report = investigated("is payment broken?", cloudwatch=aws.settings | {"use": ["logs"], "max_groups": 1})
    assert verdict(report) == ("cause_found", "payment")
    assert "3 log groups went unread" in report.diagnosis.blind_spots[0]


async def test_throttling_and_empty_pages_are_waited_out_and_json_lines_are_opened(aws, serve):
    hour = Hour(0)
    record = {"log": "out of memory", "level": "error", "kubernetes": {"container_name": "cart"}}
    aws.add_lines([LogLine(hour.onset, "application", json.dumps(record))])
    staged = [
        (400, {"__type": "ThrottlingException", "message": "Rate exceeded"}),
        (200, {"events": [], "nextToken": "t"}),
    ]

    def answer(request):
        if staged:
            return staged.pop(0)
        assert request.json["nextToken"] == "t"
        body = {key: value for key, value in request.json.items() if key != "nextToken"}
        headers = {name: request.headers[name] for name in ("Authorization", "X-Amz-Target", "Content-Type")}
        return 200, fetch(aws.settings["url"], json.dumps(body).encode(), headers)

    packs = {"cloudwatch": aws.settings | {"url": serve(answer).url}}
    found = await called(packs, hour.window, "cloudwatch_logs", group="/ecs/application")
    assert found.data.rows == [LogLine(hour.onset, "cart", "ERROR out of memory", level="error", container="cart")]
