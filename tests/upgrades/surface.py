"""What users' files and scripts may rely on, one fact a line. To pin what was added:

    .venv/bin/python -m tests.upgrades.surface

It only ever adds lines to surface.txt.
"""

import ast
import dataclasses
import inspect
import pkgutil
from pathlib import Path
from textwrap import dedent

import tpustack
from scripts.reference.commands import all_commands
from scripts.reference.components import members
from tpustack import components, sandbox
from tpustack.base.errors import ExitCode
from tpustack.base.yamlfile import load_yaml
from tpustack.ops.scaffold import template_names
from tpustack.playbook.load.loader import builtin_names
from tpustack.playbook.model import BUILTIN_FOLDER
from tpustack.playbook.task_types import find_task_type, task_type_names
from tpustack.sandbox import fixtures
from tpustack.sandbox.google.inject import FAULTS
from tpustack.spec.base import Model
from tpustack.spec.schema import environment_schema

PINNED = Path(__file__).with_name("surface.txt")

_KEY_TUPLES = ("names", "shown")
_OUTCOME = ["engine.outcome:Outcome.to_json"]
_TRANSFER = ["ops.transfer.plan"]
_COST = ["spec.cost:Estimate.to_json"]
_JOBS = ["jobs.survey"]

_STATUS = ("StackStatus", "TpuStatus", "WorkerStatus", "ProxyStatus", "RelayStatus")
# Besides the command's own module: the functions and dataclasses that shape its JSON.
JSON_SOURCES = {
    "validate": ["spec.summary:summarise", "base.errors:Problem", *_COST],
    "doctor": ["ops.doctor.finding:Finding"],
    "preview": _OUTCOME + _COST,
    "up": _OUTCOME,
    "destroy": _OUTCOME,
    "heal": ["ops.heal.findings"],
    "status": ["ops.jobs.status:JobStatus"] + [f"ops.status:{name}" for name in _STATUS],
    "leftovers": ["ops.leftovers:Leftover.to_json"],
    "play": ["playbook.run.report:HostReport.counts"],
    "push": _TRANSFER,
    "pull": _TRANSFER,
    "top": ["ops.top.report"],
    "job start": _JOBS,
    "job list": [*_JOBS, "ops.jobs.listing"],
    "job stop": [*_JOBS, "ops.jobs.listing"],
    "job restart": [*_JOBS, "ops.jobs.listing"],
}


def pinned():
    return set(PINNED.read_text().splitlines())


def taken_back(before, after):
    """The facts that no longer hold. To require less than before breaks no caller."""

    def needs(facts):
        parts = (fact.partition(" needs ") for fact in facts)
        return [(label, set(names.split()) - {"nothing"}) for label, is_so, names in parts if is_so]

    now = dict(needs(after))
    return sorted(
        fact
        for fact in before - after
        if not any(label in now and now[label] <= names for label, names in needs([fact]))
    )


def surface():
    return {*_python(), *_commands(), *_file_keys(), *_tasks(), *_playbooks()}


def _python():
    for module in (tpustack, components, sandbox):
        for name in module.__all__:
            yield from python_facts(f"python {module.__name__}.{name}", getattr(module, name))
    for name, each in vars(fixtures).items():
        if type(each).__module__.startswith("_pytest"):
            yield f"fixture {name}"


def python_facts(label, thing):
    yield label
    if inspect.isclass(thing) and issubclass(thing, Model):
        return  # its keys are the file's
    if inspect.isclass(thing):
        for name, _, _ in members(thing):
            name = name.removesuffix("()")
            yield from python_facts(f"{label}.{name}", getattr(thing, name, None))
        thing = thing.__init__
    if inspect.isfunction(thing):
        yield from _parameters(label, inspect.signature(thing).parameters.values())


def _parameters(label, parameters):
    public = [each for each in parameters if each.name != "self" and each.name[0] != "_"]
    named = [each for each in public if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    yield _needs(label, [each.name for each in named if each.default is each.empty])
    for position, each in enumerate(public):
        stars = {each.VAR_KEYWORD: "**", each.VAR_POSITIONAL: "*"}.get(each.kind, "")
        yield f"{label}({stars}{each.name})"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{label}({each.name}) is at {position}"


def _needs(label, names):
    """One line for all, since to require something new breaks callers too."""
    return f"{label} needs {' '.join(sorted(names)) or 'nothing'}"


def _commands():
    yield from (f"exit {code.name} {code.value}" for code in ExitCode)
    yield from (f"template {name}" for name in template_names())
    yield from (f"fault {name}" for name in FAULTS)
    for name, command in all_commands():
        label = f"command {name}"
        options = [each for each in command.params if each.param_type_name == "option"]
        flags = [flag for each in options for flag in (*each.opts, *each.secondary_opts)]
        yield _needs(label, [each.opts[0] for each in options if each.required])
        yield from (f"{label} {flag}" for flag in flags)
        yield from (f"{label} argument {n}" for n in range(len(command.params) - len(options)))
        if "--json" in flags:
            yield from (f"json {name} {key}" for key in json_keys(name))


def json_keys(command):
    own = "cli." + command.split()[0].replace("-", "_")
    for source in (own, "cli.common:print_json", *JSON_SOURCES.get(command, ())):
        thing = pkgutil.resolve_name(f"tpustack.{source}")
        if dataclasses.is_dataclass(thing):
            yield from (field.name for field in dataclasses.fields(thing))
        else:
            yield from _keys_in(ast.parse(dedent(inspect.getsource(thing))))


def _keys_in(tree):
    """The literal keys in its functions: of dicts, and in tuples that a dict is made from."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for node in (node for function in functions for node in ast.walk(function)):
        is_names = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in _KEY_TUPLES
        keys = getattr(node.value, "elts", ()) if is_names else getattr(node, "keys", ())
        yield from (key.value for key in keys if isinstance(key, ast.Constant))


def _file_keys():
    schema = environment_schema()
    for model in (schema, *schema["$defs"].values()):
        label = f"key {model['title']}"
        yield _needs(label, model.get("required", ()))
        for name, key in model["properties"].items():
            yield f"{label}.{name}"
            if "default" in key:
                yield f"{label}.{name} defaults to {key['default']}"
            for form in key.get("anyOf", [key]):
                yield from (f"{label}.{name} may be {choice}" for choice in form.get("enum", ()))


def _tasks():
    for name in task_type_names():
        arguments = find_task_type(name).arguments
        yield _needs(f"task {name}", [key for key, each in arguments.items() if each.required])
        for key, each in arguments.items():
            yield from (f"task {name} {spelling}" for spelling in (key, *each.aliases))
            yield from (f"task {name} {key} may be {choice}" for choice in each.choices or ())


def _playbooks():
    for name in builtin_names():
        plays = load_yaml(BUILTIN_FOLDER / f"{name}.yaml")
        declared = {k: v for play in plays for k, v in play.get("argument_spec", {}).items()}
        yield _needs(f"playbook {name}", [key for key in declared if declared[key].get("required")])
        yield from (f"playbook {name} {key}" for key in declared)


if __name__ == "__main__":
    PINNED.touch()
    added = surface() - pinned()
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | added)))
    print(f"Pinned {len(added)} more.")
