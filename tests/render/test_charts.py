"""What is drawn is what was measured, from a table of samples to the path in the page."""

import random
import re

import numpy as np
import pytest

import rootcall
from rootcall.core.diagnosis import Citation, Figures
from rootcall.core.series import SeriesTable
from rootcall.core.times import DAY
from rootcall.core.units import Unit, quantity
from rootcall.render.charts import TOP, drawing
from rootcall.render.html import environment
from rootcall.render.markup import prose
from rootcall.triage.charts import POINTS, chart_of
from tests.support.bundles import START, Incident


def drawn(times, values, **figures):
    table = SeriesTable(np.array(times, float), [{}], np.array([values], float))
    return drawing(chart_of(table, 0, Citation(evidence="e1", quote=""), None, Figures(**figures)))


def points(picture):
    numbers = [float(number) for number in re.findall(r"[\d.]+", picture.line.replace("h0.01", ""))]
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def some_window(chance):
    count = chance.choice([3, 20, POINTS - 1, POINTS + 1, 291, chance.randrange(3, 5000)])
    return START + chance.randrange(int(DAY)) + np.arange(count) * chance.choice([1, 5, 15, 60, 300, 3600])


def test_a_step_is_drawn_within_one_point_of_its_onset_line():
    chance = random.Random(1)
    for _ in range(200):
        times = some_window(chance)
        first, (usual, level) = (
            chance.randrange(1, len(times)),
            chance.sample([10.0, 10.0 * 10 ** chance.uniform(0.5, 6)], 2),
        )
        values = [(level if at >= first else usual) * chance.uniform(0.97, 1.03) for at in range(len(times))]
        picture = drawn(times, values, usual=usual, level=level, since=times[first])
        (onset,), (before, after), line = picture.marks, picture.levels, points(picture)
        moved = [x for x, y in line if abs(y - after.y) < abs(y - before.y)]
        assert abs(moved[0] - onset.x) <= 100 / (len(line) - 1) + 0.02
        assert moved == [x for x, _ in line if x >= moved[0]]


def test_a_quoted_extreme_is_on_the_line_at_its_time_and_inside_the_scale():
    chance = random.Random(2)
    for _ in range(200):
        times, unit = some_window(chance), chance.choice(list(Unit))
        values = [chance.gauss(50, 2) if chance.random() < 0.95 else np.nan for _ in times]
        at = chance.randrange(len(times))
        values[at] = extreme = chance.choice([0.0, chance.uniform(1, 30), chance.uniform(70, 1e9)])
        picture = drawn(times, values, unit=unit, level=extreme, since=times[at])
        (onset,), (level,), pitch = picture.marks, picture.levels, 100 / (len(picture.readings) - 1)
        assert any(y == level.y and abs(x - onset.x) <= pitch + 0.02 for x, y in points(picture))
        assert level.label == quantity(extreme, unit) and level.label in picture.readings
        assert all(TOP <= y <= picture.height for _, y in points(picture))


@pytest.mark.parametrize(("unit", "full"), [(Unit.NONE, 100), (Unit.PERCENT, 100), (Unit.RATIO, 1)])
@pytest.mark.parametrize("lowest", [1, 0.9999, 0.97, 0.943, 0.5, 0])
def test_availability_is_never_scaled_past_all_of_it(unit, full, lowest):
    picture = drawn(START + np.arange(3), [full, full * lowest, full], unit=unit)
    assert picture.grid[-1].label == quantity(full, unit)
    assert len({line.label for line in picture.grid}) == len(picture.grid)


def test_a_day_long_chart_has_its_dates_its_unit_and_its_threshold():
    times = START + np.arange(289) * 300
    picture = drawn(times, np.linspace(2**30, 3 * 2**30, 289), unit=Unit.BYTES, threshold=4 * 2**30, limit=2**40)
    page = str(environment().get_template("chart.html").module.chart(picture))
    text = " ".join(re.sub("<[^>]*>", " ", page).split())
    assert "06:00 1 Mar 12:00 1 Mar 18:00 1 Mar 00:00 2 Mar" in text
    assert "threshold 4 GiB limit 1 TiB , off the chart 1 Mar 03:00 to 2 Mar 03:00 UTC" in text


def test_only_our_own_times_are_marked_for_the_readers_zone():
    text = "<b> logged “failed at 01:02:03” from 23:59:00 UTC to 02:00:00, at 2026-03-01T02:00:00Z. [e1, e2]"
    marked = prose(text, START, lambda key, _: "/one" if key == "e1" else None)
    assert re.findall('datetime="([^"]*)"', marked) == ["2026-02-28T23:59:00Z", "2026-03-01T02:00:00Z"]
    assert marked.startswith("&lt;b&gt; logged “failed at 01:02:03”")
    assert (marked.count("data-zone"), re.findall('href="([^"]*)"', marked)) == (1, ["/one"])


def test_what_looks_like_a_citation_in_a_log_line_or_a_name_stays_text():
    marked = prose("disk[e1] logged “error [e2] (e3)” twice (e4). [e5]", START, lambda key, _: f"/{key}")
    assert re.findall('href="([^"]*)"', marked) == ["/e4", "/e5"]


def test_an_onset_on_a_chart_of_days_has_its_date():
    picture = drawn(START + np.arange(289) * 300, np.arange(289), since=START + DAY)
    page = str(environment().get_template("chart.html").module.chart(picture))
    assert "onset 2 Mar 03:00:00" in " ".join(re.sub("<[^>]*>", " ", page).split())


def test_trouble_at_the_end_of_a_long_window_is_not_squeezed_against_the_edge(tmp_path):
    incident = Incident(points=300, step=300)
    incident.about["start"], incident.after = int(incident.times[-5]), incident.times >= incident.times[-5]
    report = rootcall.investigate(bundle=incident.slow("payment").write(tmp_path / "b"))
    assert drawing(report.charts[0]).shaded == (90, 10)
