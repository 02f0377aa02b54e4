"""Against moto. What AWS does and moto does not, such as throttling and lists that lag, is staged in front of it."""

import json

import pytest

from lab.servers import fetch
from rootcall.core.times import iso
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


@pytest.fixture
def staged(aws, serve):
    """The settings for a server on which `action` is answered by `stage(request, moto)`, and all else by moto."""

    def start(action, stage):
        def answer(request):
            def moto(body):
                headers = {name: request.headers[name] for name in ("Authorization", "X-Amz-Target", "Content-Type")}
                return json.loads(fetch(aws.settings["url"], json.dumps(body).encode(), headers))

            is_staged = request.headers["X-Amz-Target"].endswith(f".{action}")
            return stage(request.json, moto) if is_staged else (200, moto(request.json))

        return aws.settings | {"url": serve(answer).url}

    return start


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


async def test_throttling_and_empty_pages_are_waited_out_and_json_lines_are_opened(aws, staged):
    hour = Hour(0)
    record = {"log": "out of memory", "level": "error", "kubernetes": {"container_name": "cart"}}
    aws.add_lines([LogLine(hour.onset, "application", json.dumps(record))])
    faults = [
        (400, {"__type": "ThrottlingException", "message": "Rate exceeded"}),
        (200, {"events": [], "nextToken": "t"}),
    ]

    def after_faults(request, moto):
        if faults:
            return faults.pop(0)
        assert request.pop("nextToken") == "t"
        return 200, moto(request)

    packs = {"cloudwatch": staged("FilterLogEvents", after_faults)}
    found = await called(packs, hour.window, "cloudwatch_logs", group="/ecs/application")
    assert found.data.rows == [LogLine(hour.onset, "cart", "ERROR out of memory", level="error", container="cart")]


def test_a_load_balancers_first_errors_in_two_weeks_are_read_before_they_are_listed(aws, staged):
    hour, group = Hour(0), {"LoadBalancer": "app/shop/50dc6c49", "TargetGroup": "targetgroup/checkout/73e2d6bc"}
    put(aws, hour, "RequestCount", group, 600, 600, "AWS/ApplicationELB")
    put(aws, hour, "HTTPCode_Target_5XX_Count", group, None, 200, "AWS/ApplicationELB")

    def lagging(request, moto):
        return 200, {"Metrics": []} if "5XX" in request["MetricName"] else moto(request)

    report = investigated(cloudwatch=staged("ListMetrics", lagging) | {"use": ["metrics"]})
    assert (*verdict(report), report.diagnosis.cause) == ("cause_found", "checkout", "errors")


async def test_a_series_whose_dimensions_are_all_given_is_read_before_it_is_listed(aws, staged):
    put(aws, hour := Hour(0), "Failures", {"Queue": "mail"}, None, 9, "Shop")
    packs = {"cloudwatch": staged("ListMetrics", lambda *_: (200, {"Metrics": []}))}
    asked = {"namespace": "Shop", "metric": "Failures", "dimensions": "Queue=mail"}
    assert (await called(packs, hour.window, "cloudwatch_metrics", **asked)).data.labels[0]["Queue"] == "mail"


async def test_instances_that_are_gone_do_not_use_up_the_series(aws, staged):
    put(aws, hour := Hour(0), "CPUUtilization", {"InstanceId": "i-live"}, 10, 95, "AWS/EC2")
    gone = [{"MetricName": "CPUUtilization", "Dimensions": [{"Name": "InstanceId", "Value": f"i-{n}"}]} for n in "abc"]

    def of_two_weeks(request, moto):
        recent = request.get("RecentlyActive") == "PT3H"
        return 200, {"Metrics": ([] if recent else gone) + moto(request)["Metrics"]}

    packs = {"cloudwatch": staged("ListMetrics", of_two_weeks) | {"max_series": 2}}
    asked = {"namespace": "AWS/EC2", "metric": "CPUUtilization", "dimensions": "InstanceId"}
    found = await called(packs, hour.window, "cloudwatch_metrics", **asked)
    assert ([labels["InstanceId"] for labels in found.data.labels], found.warnings) == (["i-live"], ())


async def test_a_sample_has_the_newest_line_though_the_rate_has_risen(aws, staged):
    hour = Hour(0)
    times = [
        *range(int(hour.window.start) + 1, int(hour.end) - 100, 20),
        *(hour.end - n / 10 for n in range(300, 0, -1)),
    ]
    aws.add_lines(lines := [LogLine(round(time, 3), "api", f"line {n}") for n, time in enumerate(times)])

    def either_way(request, moto):
        events = moto(request | {"limit": 10_000})["events"]
        return 200, {"events": (events if request.get("startFromHead", True) else events[::-1])[: request["limit"]]}

    packs = {"cloudwatch": staged("FilterLogEvents", either_way) | {"max_lines": 100}}
    assert (await called(packs, hour.window, "cloudwatch_logs", group="/ecs/api")).data.rows[-1] == lines[-1]


@pytest.mark.parametrize("known", [True, False])
async def test_log_alarms_are_listed_where_there_are_any(staged, known):
    hour = Hour(0)
    alarm = {"AlarmName": "panics", "StateValue": "ALARM", "StateUpdatedTimestamp": hour.onset, "Threshold": 1}

    def alarms(request, moto):
        if "LogAlarm" not in request["AlarmTypes"]:
            return 200, {"MetricAlarms": []}
        return (200, {"MetricAlarms": [], "LogAlarms": [alarm]}) if known else (400, {"__type": "ValidationError"})

    found = await called({"cloudwatch": staged("DescribeAlarms", alarms)}, hour.window, "cloudwatch_alarms")
    assert not found.failed
    assert [(one["name"], one["since"]) for one in found.data or ()] == ([("panics", iso(hour.onset))] if known else [])
