"""Checks a component's arguments with the models of the environment file."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import pulumi
from pydantic import ValidationError

from tpustack.base.errors import BadInput
from tpustack.spec.base import Model, holds_output
from tpustack.spec.explain import report, validate
from tpustack.spec.findings import Findings

M = TypeVar("M", bound=Model)


class Refused(BadInput, pulumi.RunError):
    """Bad input that Pulumi shows without a traceback."""


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise Refused(error.problems) from None


@contextmanager
def invoking() -> Iterator[None]:
    """Pulumi raises a provider's refusal as a bare Exception, and shows that with a traceback."""
    try:
        yield
    except Exception as error:
        if said := str(error).partition(" returned an error: ")[2]:
            raise pulumi.RunError(said) from None
        raise


@contextmanager
def checking() -> Iterator[Findings]:
    """Raises the errors found within, and logs the warnings."""
    findings = Findings(None, None)
    with refusing():
        yield findings
        for warning in findings.warnings_or_raise():
            pulumi.log.warn(warning.message)


def parse(
    model: type[M], name: str, args: M | Mapping[str, Any] | None, keys: Mapping[str, Any]
) -> M:
    """The model from `args`, with any keyword arguments laid over it."""
    if isinstance(args, model) and not keys:
        return args
    if isinstance(args, Model):
        args = {key: getattr(args, key) for key in args.model_fields_set}
    with checking() as findings:
        parsed = validate(model, _as_outputs({**(args or {}), **keys}), findings, (name,))
    assert parsed is not None
    return parsed


def _as_outputs(value: Any) -> Any:
    """An `Input` may also be a coroutine or a future."""
    if type(value) is dict:
        return {key: _as_outputs(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_as_outputs, value))
    return pulumi.Output.from_input(value) if inspect.isawaitable(value) else value


def given_input(spec: Model, key: str, name: str) -> Any:
    """A key's value. If it holds Outputs, an Output that is checked once they are known."""
    value = getattr(spec, key)
    if not holds_output(value):
        return value

    def check(known: Any) -> Any:
        checked = spec.model_copy()
        with checking() as findings:
            try:
                spec.__pydantic_validator__.validate_assignment(checked, key, known)
            except ValidationError as failure:
                report(type(spec), failure, findings, (name,))
        return getattr(checked, key)

    return pulumi.Output.from_input(value).apply(check)


def secret(value: Any) -> pulumi.Output[str]:
    """What `{secret: NAME}` stands for, or an Output that takes its place."""
    if isinstance(value, pulumi.Output):
        return pulumi.Output.secret(value)
    name = value["secret"]
    found = pulumi.Config().get_secret(name)
    if found is None:
        raise Refused(f"The secret '{name}' is not set. Run: tpustack secret set {name}")
    return found
