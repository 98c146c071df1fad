"""`tpustack job`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tpustack.base.errors import BadInput, Cancelled, ExitCode, TpustackError, suggest
from tpustack.cli.common import JsonOption, StackOption, note, open_connections, print_json
from tpustack.cli.options import CommandOptions, KeepGoingOption, TargetOptions, grouped
from tpustack.cli.ssh import log_in

if TYPE_CHECKING:
    from tpustack.jobs.survey import JobListing
    from tpustack.ops.jobs.sites import JobSite
    from tpustack.ssh.connections import Connections

app = typer.Typer(help="Run commands in tmux, so that they outlive the connection.")

Name = Annotated[str, typer.Argument(help="The job's name.")]
Target = Annotated[
    str | None,
    typer.Argument(help="Where: train, train/2 or train/0-3. Default: every TPU of the stack."),
]


@app.command()
@grouped
def start(
    name: Name,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET [-- CMD...]",
            help="Where (none with -H), then what to run. With no CMD, a lasting shell.",
        ),
    ] = None,
    *,
    options: CommandOptions,
    keep_going: KeepGoingOption = False,
    as_json: JsonOption = False,
    where: TargetOptions,
) -> None:
    """Start a job on all workers or on none, in the same environment as `run`."""
    from tpustack.jobs.launch import SHELL, Launch, check_name
    from tpustack.jobs.survey import describe

    check_name(name)
    target, words = where.split(words)
    command = options.command(words or [SHELL])
    if target and any(name in site.jobs for site in _sites(target, where)):
        raise BadInput(
            f"'{name}' is a declared job. To run it again: tpustack job restart {name}. "
            "For another command or a shell, choose another name."
        )
    workers = where.resolve(target)
    with open_connections() as connections:
        launch = Launch(name, command, workers, connections, keep_going)
        launch.check()
        try:
            started = launch.start()
        except KeyboardInterrupt:
            raise Cancelled("Interrupted. `tpustack job list` shows whether it started.") from None
    place = target or f"-H {where.hosts if words else workers[0].name}"
    step = f"logs -f {name} {place}" if words else f"attach {name} {place}"
    note(f"Started '{name}' on {len(workers)} worker(s). Next: tpustack job {step}")
    if as_json:
        print_json({"jobs": describe(name, started)})


@app.command("list")
@grouped
def list_jobs(
    target: Target = None,
    as_json: JsonOption = False,
    *,
    where: TargetOptions,
) -> None:
    """Show the jobs, with each worker's state and exit code, and a sweep's runs."""
    from tpustack.jobs.remote import raise_any
    from tpustack.ops.jobs import listing

    sites = _sites(target, where)
    with open_connections() as connections:
        found = _survey(sites, connections)
    jobs = listing.list_jobs(sites, found)
    if not jobs and not found.errors:
        note("There are no jobs.")
    _show(jobs, as_json)
    raise_any(found.errors)


@app.command()
@grouped
def logs(
    name: Name,
    target: Target = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until the job ends.")
    ] = False,
    lines: Annotated[
        int | None, typer.Option("--lines", "-n", min=0, help="Only each worker's last lines.")
    ] = None,
    attempt: Annotated[
        int | None, typer.Option(min=1, help="Only this attempt of a declared job. Default: all.")
    ] = None,
    *,
    where: TargetOptions,
) -> None:
    """Print a job's output by worker, also when its TPU is gone. Ctrl-C leaves it running."""
    from tpustack.jobs.progress import headline
    from tpustack.jobs.remote import raise_any
    from tpustack.ops.jobs import listing
    from tpustack.ops.jobs.logs import show_logs
    from tpustack.ops.jobs.sites import declared_names
    from tpustack.remote.output import LabelledOutput

    output, sites = LabelledOutput(sys.stdout.buffer, sys.stderr.buffer), _sites(target, where)
    with open_connections() as connections:
        found = _survey(sites, connections)
        found.require(name, declared_names(sites))
        how: dict[str, Any] = {"follow": follow, "lines": lines, "attempt": attempt}
        show_logs(name, sites, found, connections, output, **how)
        latest = _survey(sites, connections) if follow else found
    for job in listing.list_jobs(sites, latest, name):
        if job["state"] not in ("running", "finished"):
            note(headline(job["name"], job["state"], job["reason"], job.get("last_lines", ())))
    raise_any(found.errors)


@app.command()
@grouped
def attach(
    name: Name,
    target: Target = None,
    *,
    where: TargetOptions,
) -> None:
    """Join a job's terminal, on the first worker that runs it. Ctrl-b d leaves it running."""
    with open_connections() as connections:
        found = _survey(_sites(target, where), connections)
    found.require(name)
    if not (running := found.hosts_running(name)):
        raise TpustackError(f"'{name}' has ended. `tpustack job logs {name}` has its output.")
    if not sys.stdin.isatty():
        raise TpustackError(f"Attaching needs a terminal. Try `tpustack job logs -f {name}`.")
    # tmux refuses a terminal that the worker does not know, such as kitty or Ghostty.
    command = (
        'infocmp "$TERM" >/dev/null 2>&1 || export TERM=xterm-256color; '
        f'exec tmux -u -S "$HOME/.tpustack/jobs/{name}/tmux" attach'
    )
    raise typer.Exit(log_in(running[0], command, terminal=True))


@app.command()
@grouped
def stop(
    name: Name,
    target: Target = None,
    grace: Annotated[
        int | None, typer.Option(min=0, help="Seconds from SIGTERM to SIGKILL. Default: 120.")
    ] = None,
    as_json: JsonOption = False,
    *,
    where: TargetOptions,
) -> None:
    """End a job's processes and no others, giving them time to save their work."""
    from tpustack.jobs.launch import GRACE_SECONDS
    from tpustack.jobs.remote import raise_any
    from tpustack.ops.jobs import control, listing
    from tpustack.ops.jobs.sites import declared_names

    grace, sites = GRACE_SECONDS if grace is None else grace, _sites(target, where)
    with open_connections() as connections:
        found = _survey(sites, connections)
        found.require(name, declared_names(sites))
        control.stop(name, sites, found, connections, grace, note)
        found = _survey(sites, connections)
    _show(listing.list_jobs(sites, found, name), as_json)
    raise_any(found.errors)


@app.command()
def restart(
    name: Name,
    target: Annotated[
        str | None, typer.Argument(help="Its TPU, if several declare that name.")
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Begin a new run, with a new run id.")
    ] = False,
    as_json: JsonOption = False,
    stack: StackOption = None,
) -> None:
    """Start the next attempt of a declared job, under the same run id. A running one is stopped."""
    from tpustack.ops.jobs import control, listing
    from tpustack.ops.jobs.sites import declared_names, sites_in_stack

    sites = sites_in_stack(target, stack)
    if not (group := control.the_one_meant(name, sites)):
        raise BadInput(
            f"There is no declared job '{name}' there.{suggest(name, declared_names(sites))} "
            "One that was started by hand is started again with `job start`."
        )
    with open_connections() as connections:
        control.restart(name, group, connections, note, fresh=fresh)
        found = _survey(group, connections)
    _show(listing.list_jobs(group, found, name), as_json)


@app.command()
@grouped
def wait(name: Name, target: Target = None, *, where: TargetOptions) -> None:
    """Wait until a job has ended, through preemptions. Exit with 0 if it finished, else with 1."""
    from tpustack.ops.jobs import waiting
    from tpustack.ops.jobs.sites import declared_names

    sites = _sites(target, where)
    if name in declared_names(sites):
        endings = waiting.by_records(name, sites, lambda: _sites(target, where), note)
    else:
        with open_connections() as connections:
            endings = waiting.on_workers(name, sites, connections)
    for ending in endings:
        note(ending.words)
    if any(ending.state != "finished" for ending in endings):
        raise typer.Exit(ExitCode.FAILED)


def _sites(target: str | None, where: TargetOptions) -> list[JobSite]:
    from tpustack.ops.jobs.sites import JobSite, sites_in_stack

    return (
        sites_in_stack(target, where.stack)
        if where.is_in_stack
        else [JobSite(where.resolve(target))]
    )


def _survey(sites: Sequence[JobSite], connections: Connections) -> JobListing:
    from tpustack.jobs.survey import survey
    from tpustack.ops.jobs.sites import hosts_of

    return survey(hosts_of(sites), connections)


def _show(jobs: Sequence[dict[str, Any]], as_json: bool) -> None:
    from tpustack.cli.job_text import lines_of

    if as_json:
        print_json({"jobs": jobs})
    else:
        for job in jobs:
            print("\n".join(lines_of(job)))
