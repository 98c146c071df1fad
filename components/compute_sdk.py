"""Imports `pulumi_gcp.compute`, which takes a second or more, while the engine starts plugins."""

from __future__ import annotations

import asyncio
import gc
import sys
import threading
from typing import Any

import pulumi
import pulumi_gcp as gcp

from .plugin import GET_VERSION, is_started_by_engine, require_plugin

# With Python's default of 5 ms, the program would hardly get a turn to talk to the engine.
_TURN_SECONDS = 0.0002


def _import() -> None:
    """It makes very many objects, and no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    getattr(gcp.compute, "Network", None)
    gc.freeze()
    if was_enabled:
        gc.enable()


_importer = threading.Thread(target=_import, daemon=True)
_will_need_plugin = threading.Event()


def expect_plugin() -> None:
    """A program with only a Network needs no plugin of ours, so none is started without this."""
    require_plugin()
    _will_need_plugin.set()


def import_while_plugins_start(parent: pulumi.Resource) -> None:
    """Meanwhile what is declared so far goes to the engine, as it does during any invoke."""
    if not (_will_need_plugin.is_set() and is_started_by_engine()) or _importer.ident is not None:
        return
    usual, options = sys.getswitchinterval(), pulumi.InvokeOptions(parent)
    sys.setswitchinterval(_TURN_SECONDS)
    pulumi.runtime.invoke(GET_VERSION, {"after": parent.urn.apply(begin_import)}, options)
    pulumi.runtime.invoke(GET_VERSION, {"after": asyncio.to_thread(_importer.join)}, options)
    sys.setswitchinterval(usual)


def begin_import(_: object = None) -> None:
    # The SDK's lazy import takes no lock, so another thread would find the module half filled.
    setattr(gcp.compute, "__getattr__", _once_imported)  # noqa: B010
    _importer.start()


def _once_imported(name: str) -> Any:
    if threading.current_thread() is _importer or not _importer.is_alive():
        raise AttributeError(f"module 'pulumi_gcp.compute' has no attribute '{name}'")
    _importer.join()
    return getattr(gcp.compute, name)
