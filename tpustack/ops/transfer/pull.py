"""From workers to this machine. Nothing that a worker says is trusted."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tpustack.base.errors import BadInput, TpustackError
from tpustack.base.exclusions import Exclusions
from tpustack.ops.transfer.plan import Transfer, TransferPlan
from tpustack.ops.transfer.session import TransferSession
from tpustack.ssh.connections import Connections
from tpustack.ssh.host import Host
from tpustack.worker.transfer.files import Receiver
from tpustack.worker.transfer.tree import FILE, FOLDER, LINK, differences, extras

_SHAPES = {FILE: [str, str, int, int, int], FOLDER: [str, str, int], LINK: [str, str, str]}
_BAD_NAME = re.compile(r".*[\0\\:].*|[. ]*" if os.name == "nt" else r".*\0.*|\.{0,2}", re.DOTALL)


def check_listing(listing: Any) -> None:
    """Raises ValueError unless every entry lies in a folder that was listed before it."""
    kinds = {"": FOLDER}
    for entry in listing["entries"]:
        if list(map(type, entry)) != _SHAPES[entry[1]] or "\0" in str(entry[2]):
            raise ValueError(entry)
        folder, _, name = entry[0].rpartition("/")
        is_placed = kinds.get(folder) == FOLDER and not entry[0].startswith("/")
        if not is_placed or _BAD_NAME.fullmatch(name) or entry[0] in kinds:
            raise ValueError(entry[0])
        kinds[entry[0]] = entry[1]
    if not listing["is_folder"] and list(kinds.values()) != [FOLDER, FILE]:
        raise ValueError("it is no regular file")


class Pull(Transfer):
    def __init__(
        self,
        source: str,
        destination: str,
        hosts: Sequence[Host],
        connections: Connections,
        *,
        exclude: Sequence[str] = (),
        delete: bool = False,
    ) -> None:
        super().__init__(hosts, connections)
        self._source, self._destination, self._delete = source or ".", destination, delete
        self._exclusions = Exclusions(exclude)
        self._receivers: dict[str, Receiver] = {}
        self._positions_there: dict[str, list[int]] = {}
        guarded = (Path.home().resolve(), Path.cwd().resolve())
        place = Path(destination).resolve()
        if delete and len(hosts) == 1 and any(each.is_relative_to(place) for each in guarded):
            raise BadInput(
                f"--delete in {place} would empty your home or this folder. Name another."
            )

    def plan(self) -> None:
        self._on_each(self.hosts, self._plan_for)
        if not self.plans and not self.errors:
            raise TpustackError(f"No worker has {self._source}.")

    def apply(self) -> None:
        self._on_each(self._planned_hosts(), self._apply_to)

    def _plan_for(self, host: Host) -> None:
        session = TransferSession(host, self._connections)
        listing = session.ask("list_source", self._source)
        if listing is None:
            self.notes.append(f"{host.name} has no {self._source}.")
            return
        try:
            check_listing(listing)
            problems = list(map(str, listing["problems"]))
        except (ValueError, TypeError, LookupError) as error:
            refusal = f"{host.name}: nothing was pulled, as its listing is unsafe: {error!a:.200}"
            raise TpustackError(refusal) from None
        listed = listing["entries"]
        kept = self._exclusions.kept([(entry[0], entry[1] == FOLDER) for entry in listed])
        entries = [listed[position] for position in kept]
        root = self._root_for(host, listing["is_folder"], entries)
        # What the worker could not list is missing from the listing, but not from the worker.
        may_delete = self._delete and listing["is_folder"] and not problems
        doomed = self._exclusions.deletable(extras(root, entries)) if may_delete else []
        stale, other_mode, blocked = differences(root, entries)
        plan = TransferPlan(session, entries, stale, other_mode, doomed, problems)
        plan.leave_blocked(blocked)
        self._receivers[host.name], self._positions_there[host.name] = Receiver(root, entries), kept
        self.plans[host.name] = plan

    def _root_for(self, host: Host, is_folder: bool, entries: list[list[Any]]) -> str:
        """A single file gets the name that the user gave, not the one that the worker says."""
        root, name = self._destination, self._source.rstrip("/").rpartition("/")[2]
        if len(self.hosts) > 1:
            root = os.path.join(root, re.sub(r"[^\w.@-]", "-", host.name))
        elif not is_folder and not (root.endswith(("/", os.sep)) or os.path.isdir(root)):
            root, name = os.path.split(root)
        if not is_folder and entries:
            entries[0][0] = name
        return os.path.abspath(root)

    def _apply_to(self, host: Host) -> None:
        plan, receiver = self.plans[host.name], self._receivers[host.name]
        receiver.problems = plan.problems
        receiver.delete(plan.doomed)
        receiver.make_folders(plan.stale)
        there = self._positions_there[host.name]
        with plan.session.talking():
            plan.session.line.send(["send_files", [[there[each] for each in plan.files]]])
            for position in plan.files:
                receiver.receive_file(plan.session.line, plan.entries[position], self._count)
        receiver.finish(plan.stale, plan.other_mode)
