"""Cloud Monitoring's `timeSeries.list`, over readings that a control has set."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from . import times
from .errors import ApiError, Json, not_modelled
from .routing import PAGING, Api, Call, Route, page
from .world import MetricPoint, World

_MONITORING = Api("monitoring.googleapis.com", "Cloud Monitoring API")
_TERM = re.compile(
    r'(metric|resource)\.(?:type|labels?\."?(\w+)"?)\s*=\s*'
    r'(?:"([^"]*)"|(one_of|starts_with)\(((?:\s*"[^"]*"\s*,?)+)\))'
)
_AGGREGATION = ("alignmentPeriod", "perSeriesAligner", "crossSeriesReducer", "groupByFields")


def _condition(term: str) -> Callable[[Json], bool]:
    match = _TERM.fullmatch(term.strip())
    if not match:
        raise ApiError("INVALID_ARGUMENT", f"Could not parse filter at: {term}")
    part, label, exact, function, arguments = match.groups()
    choices = tuple(re.findall(r'"([^"]*)"', arguments)) if function else (exact,)

    def holds(series: Json) -> bool:
        value: str = series[part]["labels"].get(label, "") if label else series[part]["type"]
        return value.startswith(choices) if function == "starts_with" else value in choices

    return holds


def _matching(world: World, call: Call) -> list[MetricPoint]:
    """By series, and newest first in each."""
    text = call.query.get("filter", "")
    conditions = [_condition(term) for term in re.split(r"\s+AND\s+", text)]
    if len(re.findall(r'metric\.type\s*=\s*"', text)) != 1:
        raise ApiError("INVALID_ARGUMENT", "The filter must name exactly one metric type.")
    end = times.read(call.query.get("interval.endTime", ""))
    start = times.read(call.query.get("interval.startTime", times.write(end)))
    if start > end:
        raise ApiError("INVALID_ARGUMENT", "The start time must not be after the end time.")
    found = [
        reading
        for reading in world.project(call.parts["project"]).readings
        if start < reading.time <= end and all(holds(reading.series) for holds in conditions)
    ]
    return sorted(found, key=lambda reading: (repr(reading.series), end - reading.time))


def _point(reading: MetricPoint) -> Json:
    moment, is_whole = times.write(reading.time), isinstance(reading.value, int)
    value = {"int64Value": str(reading.value)} if is_whole else {"doubleValue": reading.value}
    return {"interval": {"startTime": moment, "endTime": moment}, "value": value}


def _list(world: World, call: Call) -> Json:
    """A page counts points, so one series can go on in the next page."""
    if any(name.startswith("aggregation.") for name in call.query):
        raise not_modelled("the aggregation of time series")
    if call.query.get("view") == "HEADERS":
        raise not_modelled("time series without their points")
    readings = _matching(world, call)
    numbered = [{"name": f"{index:09}", "reading": each} for index, each in enumerate(readings)]
    reply = page(call, "timeSeries", numbered, world.page_size)
    series: dict[str, dict[str, Any]] = {}
    for reading in (item["reading"] for item in reply.pop("timeSeries", [])):
        kind = "INT64" if isinstance(reading.value, int) else "DOUBLE"
        header = reading.series | {"metricKind": "GAUGE", "valueType": kind}
        entry = series.setdefault(repr(reading.series), header | {"points": []})
        entry["points"].append(_point(reading))
    return reply | ({"timeSeries": list(series.values())} if series else {})


_QUERY = ("filter", "interval.startTime", "interval.endTime", "view", *PAGING)
ROUTES = [
    Route(
        _MONITORING,
        "timeSeries.list",
        "GET /v3/projects/{project}/timeSeries",
        _list,
        [*_QUERY, *(f"aggregation.{name}" for name in _AGGREGATION)],
    )
]
