"""All that a task imports. Its declaration drives validation and the reference page."""

from __future__ import annotations

from ..errors import Failure as Failure
from .context import Context as Context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any, Callable, Dict, Iterable, Mapping, Protocol, Sequence

    Args = Dict[str, Any]
    Result = Dict[str, Any]

    class Files(Protocol):
        """The controller's files, at load. Each one that is found counts as the playbook's own."""

        @property
        def folders(self) -> tuple[Path, ...]: ...

        def find(self, name: str, subfolder: str) -> Path: ...

        def read_text(self, name: str) -> str: ...

    class Controller(Protocol):
        """What a task's controller-side hooks may use, for one host."""

        @property
        def tpu(self) -> Mapping[str, Any]: ...

        @property
        def folder(self) -> Path:
            """The playbook's, or for a built-in one the stack's."""

        def offer_files(self, folder: Path, choose: Callable[[Path], list[str]]) -> list[Result]:
            """For `Context.downloader`, each with its `path` from the folder."""

        def variable(self, name: str, default: Any) -> Any: ...

        def evaluate(self, expression: str) -> Any: ...

        def holds(self, conditions: Iterable[str | bool]) -> bool: ...

        def as_text(self, name: str, value: Any) -> str:
            """As an argument of type str: the version 2.10 stays so, and a secret stays one."""

        def read_text(self, name: str) -> str:
            """Of a file in files/, or beside the playbook."""

        def offer(self, name: str) -> dict[str, Any]:
            """A file in files/, as `run` would get a `source` argument."""

        def read_offered(self, file: Mapping[str, Any]) -> bytes: ...

        def render_file(self, name: str, **options: bool) -> tuple[str, int]:
            """The text, and the mode of the template's file."""

        def call_python(self, file: str, function: str, kwargs: Mapping[str, Any]) -> Result: ...

else:
    Args = Result = dict
    Controller = Files = object


class Argument:
    """`type` is str, bool, int, float, list, dict, raw, or one of these:

    path        on the host, where `~` and `$X` expand
    source      a file or folder on the controller. `run` gets it as `tree.describe_source` gives
                it, for `Context.download`; or as a path, if the task's `remote_src` is true
    template    a template on the controller, for `Controller.render_file`
    expression  written without braces; or a list of them
    """

    def __init__(
        self,
        type: str,
        description: str,
        *,
        default: Any = None,
        required: bool = False,
        choices: Sequence[Any] = (),
        aliases: Sequence[str] = (),
        elements: str = "raw",
    ) -> None:
        self.type = type
        self.description = description
        self.default = default
        self.required = required
        self.choices = choices
        self.aliases = aliases
        self.elements = elements

    @classmethod
    def flag(cls, description: str, *aliases: str) -> Argument:
        """A switch that is off unless it is given."""
        return cls("bool", description, default=False, aliases=aliases)

    @classmethod
    def state(cls, description: str) -> Argument:
        """Of something that is either there or not."""
        return cls("str", description, default="present", choices=("present", "absent"))


class TaskType:
    """A file in `tasks/` sets `TASK` to one of these. It has either `run` or `run_here`.

    run(args, context)          on the host; returns the fields of the result
    run_here(args, controller)  on the controller, for a task that needs no host
    check(args)                 on the controller, at load if the arguments are known by then;
                                raises Failure for what the declaration cannot express
    prepare(args, controller)   on the controller; returns the arguments that `run` gets
    needs(args)                 what it installs: any of {"pip": [...], "apt": [...], "pins": {...}}
    survey(args, files)         as `needs`, for a task that reads files on the controller: those
                                that it reads here count as the playbook's own

    files_in(written)           (name, "source" or "template") for each file on the controller that
                                its arguments name, where their types cannot say so
    converse(args, host)        only in playbook/task_hooks/: for a task that calls `run` more than
                                once, or waits. `host` is a `Conversation`

    `free_form` names the argument that `task: some text` sets. Exactly one of `one_of` must be
    given. With `open_arguments`, any argument is accepted as it is.
    """

    def __init__(
        self,
        description: str,
        arguments: dict[str, Argument],
        *,
        run: Callable[[Args, Context], Result | None] | None = None,
        run_here: Callable[[Args, Controller], Result] | None = None,
        check: Callable[[Args], object] | None = None,
        prepare: Callable[[Args, Controller], Args] | None = None,
        needs: Callable[[Args], dict[str, Any]] | None = None,
        survey: Callable[[Args, Files], dict[str, Any]] | None = None,
        files_in: Callable[[Args], list[tuple[str, str]]] | None = None,
        free_form: str | None = None,
        one_of: Sequence[str] = (),
        open_arguments: bool = False,
        collection: str = "ansible.builtin",
    ) -> None:
        self.description = description
        self.arguments = arguments
        self.run = run
        self.run_here = run_here
        self.check = check
        self.prepare = prepare
        self.needs = needs
        self.survey = survey
        self.files_in = files_in
        self.converse: Callable[[Args, Any], Result] | None = None
        self.free_form = free_form
        self.one_of = one_of
        self.open_arguments = open_arguments
        self.collection = collection
