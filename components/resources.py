"""The resources of tpustack's own provider, as a Pulumi program declares them."""

from __future__ import annotations

import weakref
from typing import Any, ClassVar

import pulumi

from .plugin import require_plugin


class _Resource(pulumi.CustomResource):
    """Names no provider version, so that state never asks for a release that is gone."""

    outputs: ClassVar[tuple[str, ...]]

    def __init__(self, name: str, inputs: dict[str, Any], opts: pulumi.ResourceOptions) -> None:
        require_plugin()
        properties = {**dict.fromkeys(self.outputs), **inputs}
        super().__init__(f"tpustack:index:{type(self).__name__}", name, properties, opts)

    def output(self, name: str) -> pulumi.Output[Any]:
        found: pulumi.Output[Any] = getattr(self, name)
        return found


class Claim(_Resource):
    outputs = ("ownerId", "claimedZones", "claimedApis")


class Slice(_Resource):
    outputs = ("phase", "zone", "resolvedType", "workers")

    def __init__(self, name: str, inputs: dict[str, Any], opts: pulumi.ResourceOptions) -> None:
        """An update drops an input that a failed resource did not give. That looks like an edit,
        for which the engine would delete the TPU. Without its owner id, it skips the Slice.
        """
        if not pulumi.runtime.is_dry_run():
            whole = pulumi.Output.from_input(inputs)

            async def if_all_is_known(owner_id: str) -> str | None:
                return owner_id if await whole.is_known() else None

            inputs = {**inputs, "ownerId": inputs["ownerId"].apply(if_all_is_known)}
        super().__init__(name, inputs, opts)


class Recovery(_Resource):
    outputs = ()


class Expiry(_Resource):
    outputs = ("time",)


class WatcherSoftware(_Resource):
    outputs = ("object",)


class Convergence(_Resource):
    outputs = ("phase",)


class SshKey(_Resource):
    outputs = ("publicKey", "privateKey")


_stack_keys: weakref.WeakKeyDictionary[Any, SshKey] = weakref.WeakKeyDictionary()


def stack_key(user: pulumi.Resource) -> SshKey:
    """The stack's one SSH key. It has no parent, so it outlives whichever component came first."""
    stack = pulumi.runtime.get_root_resource() or user
    if stack not in _stack_keys:
        options = pulumi.ResourceOptions(
            provider=user.get_provider("tpustack:index:SshKey"),
            additional_secret_outputs=["privateKey"],
        )
        _stack_keys[stack] = SshKey("tpustack", {}, options)
    return _stack_keys[stack]
