"""`{secret: NAME}`: a value that is kept in Pulumi's config instead of the file."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import PlainValidator

from tpustack.spec.base import refuse
from tpustack.spec.values import AsTyped, VariableName


def secret_name(value: object) -> str | None:
    if isinstance(value, Mapping) and list(value) == ["secret"]:
        return value["secret"] if isinstance(value["secret"], str) else None
    return None


def replace_leaves(value: Any, replace: Callable[[Any], Any]) -> Any:
    """A copy with every scalar, Output and secret reference passed through `replace`."""
    if isinstance(value, Mapping) and secret_name(value) is None:
        return {key: replace_leaves(item, replace) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [replace_leaves(item, replace) for item in value]
    return replace(value)


def secret_names(value: Any) -> list[str]:
    leaves: list[Any] = []
    replace_leaves(value, leaves.append)
    return sorted(set(filter(None, map(secret_name, leaves))))


def _reference(value: Any) -> dict[str, str]:
    if not (name := secret_name(value)):
        message = "Write `{secret: NAME}`, and set it with `tpustack secret set NAME`."
        raise refuse("not-a-secret", message)
    return {"secret": name}


def _text_or_reference(value: Any) -> str | dict[str, str]:
    if isinstance(value, Mapping):
        return _reference(value)
    if not isinstance(value, str | int | float) or "\0" in str(value):
        raise refuse("bad-type", "Expected text, or `{secret: NAME}`.")
    return str(value)


SecretReference = Annotated[
    dict[str, str], PlainValidator(_reference, json_schema_input_type=dict[str, str])
]
Variables = Annotated[
    dict[
        VariableName,
        Annotated[
            str | dict[str, str],
            PlainValidator(
                _text_or_reference, json_schema_input_type=str | float | bool | dict[str, str]
            ),
        ],
    ],
    AsTyped,
]
