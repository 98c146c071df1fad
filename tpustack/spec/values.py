"""Kinds of value that several models use: names, labels, zones, lists."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator

from tpustack.base.yamlfile import YamlMap
from tpustack.spec.base import refuse

MAX_NAME_LENGTH = 59  # Google allows 63, and a multislice adds -N
OWN_LABEL_PREFIX = "tpustack-"
_MAX_LABELS = 60  # of Google's 64; the rest are ours

T = TypeVar("T")


def matching(pattern: str, code: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise refuse(code, f"'{text}' is not {expected}.")
        return text

    return AfterValidator(check)


def slug(text: str) -> str:
    """Text as a part of a cloud name."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _values_as_typed(mapping: Any) -> Any:
    return {**mapping, **mapping.texts} if isinstance(mapping, YamlMap) else mapping


def _without_repeats(values: list[T]) -> list[T]:
    return list(dict.fromkeys(values))


def not_empty(code: str, message: str) -> AfterValidator:
    def check(values: T) -> T:
        if not values:
            raise refuse(code, message)
        return values

    return AfterValidator(check)


def _not_ours(key: str) -> str:
    if key.startswith(OWN_LABEL_PREFIX):
        raise refuse("bad-label", f"Labels that start with {OWN_LABEL_PREFIX} are tpustack's own.")
    return key


def _few_enough(labels: dict[str, str]) -> dict[str, str]:
    if len(labels) > _MAX_LABELS:
        raise refuse("bad-label", f"There are {len(labels)} labels; {_MAX_LABELS} is the most.")
    return labels


def _tidied(tidy: Callable[[str], str]) -> BeforeValidator:
    return BeforeValidator(lambda value: tidy(value) if isinstance(value, str) else value)


OneOrMore = Annotated[list[T], BeforeValidator(_listed)]
Distinct = Annotated[list[T], BeforeValidator(_listed), AfterValidator(_without_repeats)]
AsTyped = BeforeValidator(_values_as_typed)
AnyCase = _tidied(lambda text: text.strip().lower())

Key = Annotated[
    str,
    matching(
        r"[A-Za-z][A-Za-z0-9_-]{0,39}",
        "bad-key",
        "a usable key: start with a letter, then up to 39 letters, digits, - or _",
    ),
]
CloudName = Annotated[
    str,
    matching(
        rf"[a-z]([a-z0-9-]{{0,{MAX_NAME_LENGTH - 2}}}[a-z0-9])?",
        "bad-name",
        f"a cloud name: up to {MAX_NAME_LENGTH} lowercase letters, digits and -, starting with a "
        "letter and not ending in -",
    ),
]
ProjectId = Annotated[
    str,
    matching(
        r"([a-z0-9.-]+:)?[a-z][a-z0-9-]{0,28}[a-z0-9]|[a-z]",
        "bad-project",
        "a project ID such as my-project-123. `gcloud projects list` shows yours",
    ),
]
Region = Annotated[str, matching(r"[a-z]+-[a-z]+\d+", "bad-region", "a region such as us-east1")]
Zone = Annotated[
    str,
    AnyCase,
    matching(r"[a-z]+-[a-z]+\d+-[a-z][a-z0-9]*", "bad-zone", "a zone such as europe-west4-a"),
]
MachineType = Annotated[str, matching(r"[a-z0-9-]+", "bad-value", "a machine type")]
VariableName = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "bad-name", "a variable's name")]
_LABEL_RULE = "up to 63 lowercase letters, digits, _ and -"
Labels = Annotated[
    dict[
        Annotated[
            str,
            matching(
                r"[a-z][a-z0-9_-]{0,62}", "bad-label", f"a label: {_LABEL_RULE}, a letter first"
            ),
            AfterValidator(_not_ours),
        ],
        Annotated[str, matching(r"[a-z0-9_-]{0,63}", "bad-label", f"a label value: {_LABEL_RULE}")],
    ],
    AsTyped,
    AfterValidator(_few_enough),
]
