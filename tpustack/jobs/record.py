"""What a declared job keeps in its bucket."""

from __future__ import annotations

import functools
import gzip
import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tpustack.base.errors import TpustackError
from tpustack.base.parallel import parallel_map
from tpustack.google import objects
from tpustack.google.objects import ABSENT
from tpustack.worker.job.rules import DUE, ENDED, snapshot_name

if TYPE_CHECKING:
    from tpustack.jobs.snapshot import Snapshot

FORMAT_VERSION = 1
_STATES = ("running", *DUE, *ENDED)
_OPTIONAL = ("snapshot", "reason", "zone", "node", "launch", "copy", "started")


@dataclass(frozen=True)
class RunRecord:
    run_id: str
    attempt: int
    """The last that was claimed: 0 until the first."""
    state: str
    command: str
    snapshot: str | None
    """The digest of its code."""
    reason: str | None = None
    zone: str | None = None
    node: str | None = None
    launch: str = ""
    """Random, so that two claims are never the same."""
    copy: str | None = None
    """With `count`: the key of the TPU that claimed the attempt."""
    started: float | None = None
    failures: int = 0
    """How many of its `retries` it has used."""
    last_lines: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    """Its combination of `each`."""

    def to_json(self) -> dict[str, Any]:
        fields = dict(vars(self))
        renamed = {"runId": fields.pop("run_id"), "lastLines": fields.pop("last_lines")}
        return {"formatVersion": FORMAT_VERSION, **renamed, **fields}

    def to_bytes(self) -> bytes:
        return json.dumps(self.to_json(), indent=2).encode()

    @classmethod
    def from_json(cls, kept: Mapping[str, Any]) -> RunRecord:
        """Raises ValueError, KeyError or TypeError."""
        if kept["formatVersion"] != FORMAT_VERSION:
            raise ValueError("a newer tpustack wrote it")
        optional: dict[str, Any] = {key: kept.get(key) for key in _OPTIONAL}
        optional["started"] = optional["started"] and float(optional["started"])
        record = cls(
            run_id=kept["runId"],
            **{key: kept[key] for key in ("attempt", "state", "command")},
            **optional,
            failures=int(kept.get("failures", 0)),
            last_lines=list(map(str, kept.get("lastLines", ()))),
            variables=dict(kept.get("variables", {})),
        )
        kinds = tuple(map(type, (record.run_id, record.attempt, record.command)))
        if kinds != (str, int, str) or record.state not in _STATES or "/" in record.run_id:
            raise ValueError("it has a value that makes no sense")
        return record


@dataclass(frozen=True)
class Run:
    """The one run of a job, or one of a sweep's, as its bucket has it."""

    place: str
    """The name of its record."""
    variables: dict[str, str]
    record: RunRecord | None = None
    generation: str = ABSENT

    @property
    def state(self) -> str:
        return self.record.state if self.record else "waiting"


@dataclass(frozen=True)
class JobStore:
    bucket: str
    folder: str
    each: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, saved: Mapping[str, Any]) -> JobStore:
        """From the outputs of a Job, or from an entry of their `after`."""
        return cls(saved["bucket"], saved["folder"], dict(saved.get("each") or ()))

    @functools.cached_property
    def grid(self) -> dict[str, dict[str, str]]:
        """Each run's variables, by the name of its record, which they alone decide."""
        if not self.each:
            return {f"{self.folder}/record.json": {}}
        rows = itertools.product(*self.each.values())
        combinations = [dict(zip(self.each, row, strict=True)) for row in rows]
        return {f"{self.folder}/records/{_digest(each)}.json": each for each in combinations}

    def url(self, name: str) -> str:
        return f"gs://{self.bucket}/{name}"

    def read(self) -> list[Run]:
        if self.each:
            generations = objects.list_objects(self.bucket, f"{self.folder}/records/")
        else:
            generations = {place: objects.generation_of(self.bucket, place) for place in self.grid}
        return parallel_map(
            lambda place: self._run(place, generations.get(place, ABSENT)), self.grid
        )

    def _run(self, place: str, generation: str) -> Run:
        if generation == ABSENT:
            return Run(place, self.grid[place])
        try:
            record = RunRecord.from_json(json.loads(_content(self.bucket, place, generation)))
        except (ValueError, KeyError, TypeError) as error:
            raise TpustackError(f"{self.url(place)} is not a job's record: {error}.") from None
        return Run(place, self.grid[place], record, generation)

    def write(self, run: Run, record: RunRecord) -> bool:
        """False, and nothing is written, if the run has changed since it was read."""
        try:
            objects.write_object(self.bucket, run.place, record.to_bytes(), run.generation)
        except TpustackError:
            if objects.generation_of(self.bucket, run.place) == run.generation:
                raise
            return False
        return True

    def write_all(self, writes: Sequence[tuple[Run, RunRecord]]) -> bool:
        return all(parallel_map(lambda write: self.write(*write), writes))

    def archive_of(self, digest: str) -> bytes | None:
        content = objects.read_object(self.bucket, snapshot_name(self.folder, digest))[0]
        return content and gzip.decompress(content)

    def keep(self, snapshot: Snapshot) -> None:
        name = snapshot_name(self.folder, snapshot.digest)
        if objects.generation_of(self.bucket, name) == ABSENT:
            archive = gzip.compress(snapshot.archive, 6, mtime=0)
            objects.write_object(self.bucket, name, archive, ABSENT)


def _digest(variables: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(variables, sort_keys=True).encode()).hexdigest()[:16]


@functools.lru_cache(maxsize=4096)
def _content(bucket: str, name: str, generation: str) -> bytes:
    """So that another look at a sweep costs one list, and a read of what has changed."""
    return objects.content_of(bucket, name)
