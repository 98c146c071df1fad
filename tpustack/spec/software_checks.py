"""Refuses software that is known not to work on its TPU, before anything is paid for."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from tpustack import catalog
from tpustack.base.errors import Problem
from tpustack.catalog import clashes
from tpustack.catalog.images import image_of
from tpustack.catalog.pins import Release, release_on_image, releases
from tpustack.playbook.load.loader import Playbook
from tpustack.playbook.model import BUILTIN_FOLDER
from tpustack.playbook.venv.plan import VenvPlan, venv_plans
from tpustack.spec.base import holds_output
from tpustack.spec.findings import Findings, KeyPath
from tpustack.spec.tpu import TpuSpec
from tpustack.worker.venv.contents import choose_python, is_python

_VLLM = BUILTIN_FOLDER / "vllm"


def check_tpu_software(
    tpu: TpuSpec, playbooks: Sequence[Playbook], findings: Findings, at: KeyPath
) -> None:
    if holds_output([tpu.type, tpu.runtime]):
        return
    for choice in tpu.choices:
        _check_choice(choice, playbooks, findings, at)


def _check_choice(
    tpu: TpuSpec, playbooks: Sequence[Playbook], findings: Findings, at: KeyPath
) -> None:
    accelerator, runtime = catalog.accelerator(tpu.type), tpu.resolved_runtime
    earlier: list[VenvPlan] = []
    for playbook, place in zip(playbooks, _places(tpu, playbooks, at), strict=True):
        if playbook.folder / playbook.name == _VLLM and accelerator.workers * tpu.slices > 1:
            message = (
                f"vllm serves from one worker, and this {tpu.type} has more. Take a smaller type."
            )
            findings.error(place, "one-worker", message)
        for plan in venv_plans([playbook]):
            findings.include(place, list(_against_venv(plan, earlier, runtime)))
            findings.include(place, list(_against_runtime(plan, runtime)))
            for release in plan.releases:
                findings.include(place, list(_against_hardware(release, accelerator)))
                if tpu.resolved_api == "compute" and accelerator.workers > 1:
                    findings.include(place, list(_against_compute_slice(release)))
            earlier.append(plan)


def _places(tpu: TpuSpec, playbooks: Sequence[Playbook], at: KeyPath) -> Iterable[KeyPath]:
    """The declared ones come last, after those that other keys imply. A faulty one is missing."""
    names = [use.source.rpartition("/")[2].rsplit(".", 1)[0] for use in tpu.playbooks]
    places: list[KeyPath] = []
    for playbook in reversed(playbooks):
        while playbook.name in names and names.pop() != playbook.name:
            continue
        places.append((*at, "playbooks", len(names)))
    return reversed(places)


def _warning(code: str, message: str) -> Problem:
    return Problem(code, message, level="warning")


def _against_hardware(release: Release, accelerator: catalog.Accelerator) -> Iterator[Problem]:
    generation = accelerator.generation
    needs, advised, untested = (
        clashes.bound_for(release, generation, kind)
        for kind in ("needs", "advised", "untested_from")
    )
    works = clashes.nearest(release, lambda each: not clashes.is_before(each, advised or needs))
    if reason := clashes.bound_for(release, generation, "unsupported"):
        yield Problem("version-clash", f"{release} does not run on {generation}: {reason}.")
    elif clashes.is_before(release, needs):
        message = f"{release} does not know {generation} chips. The nearest that works is {works}."
        yield Problem("version-clash", message)
    elif clashes.is_before(release, advised):
        yield _warning("old-version", f"For {generation}, {works} or later is advised.")
    elif untested and not clashes.is_before(release, untested):
        yield _warning("untested-version", f"Its makers no longer test {release} on {generation}.")
    if "XRT_TPU_CONFIG" in release.environment and accelerator.workers > 1:
        message = f"{release} is set up for one worker. On a pod, start jobs with xla_dist."
        yield _warning("xrt-pod", message)
    if not release.is_listed:
        yield _warning(
            "unlisted-version",
            f"{release} is newer than the catalog, which ends at {releases(release.framework)[-1]}"
            ", so its pins were not checked.",
        )


def _against_compute_slice(release: Release) -> Iterator[Problem]:
    if clashes.is_before(
        release, advised := clashes.bound_for(release, "compute-slice", "advised")
    ):
        message = f"On Compute Engine, {release} may not find its peers. Use {advised} or later."
        yield _warning("old-version", message)


def _against_runtime(plan: VenvPlan, runtime: str) -> Iterator[Problem]:
    image, built_for = image_of(runtime), release_on_image(runtime)
    for release in plan.releases:
        if release in plan.from_image and release.image != runtime:
            yield Problem(
                "version-clash",
                f"The runtime {runtime} does not have {release}. Set `runtime: {release.image}`, "
                "or leave out `system_site_packages`.",
            )
            return
        if built_for and release.framework == built_for.framework and release != built_for:
            yield Problem(
                "version-clash",
                f"The runtime {runtime} is built for {built_for}, not {release}. "
                f"Use {built_for}, or leave out `runtime`.",
            )
            return
        if image.framework not in (None, release.framework):
            message = f"The runtime {runtime} is built for {image.framework}, not for {release}."
            yield _warning("other-runtime", message)
    python = choose_python(image.python, plan.pythons)
    if plan.system_site_packages and not is_python(python, image.python):
        # Only a warning: the image's Python is inferred from its name.
        yield _warning(
            "other-python",
            f"The venv {plan.name} needs Python {python}, but the packages of {runtime} are for "
            f"Python {image.python}. Leave out `system_site_packages`.",
        )


def _against_venv(plan: VenvPlan, earlier: Sequence[VenvPlan], runtime: str) -> Iterator[Problem]:
    own = image_of(runtime).python
    for other in (other for other in earlier if other.name == plan.name and other != plan):
        twice = f"The venv {plan.name} is declared twice"
        if other.part == plan.part:
            message = f"{twice}. Unless only one applies, each run would undo the other."
            yield _warning("repeated-venv", message)
            continue
        for first, second in itertools.product(other.releases, plan.releases):
            if reason := clashes.why_apart(first, second):
                advice = clashes.advice_for_pair(first, second)
                yield Problem("version-clash", f"In the venv {plan.name}, {reason}. {advice}")
                return
        kinds = [(choose_python(own, p.pythons), p.system_site_packages) for p in (other, plan)]
        if kinds[0] != kinds[1]:
            message = f"{twice}. Give both the same `python` and `system_site_packages`."
            yield Problem("version-clash", message)
