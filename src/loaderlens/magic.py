"""The ``%%loaderlens`` cell magic: run pasted code as it is, then explore each loader it used."""

import argparse
import keyword
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from IPython.core import magic_arguments
from IPython.core.error import UsageError
from IPython.core.getipython import get_ipython
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand
from IPython.display import display

from loaderlens.fixes.pasted import read_pasted

if TYPE_CHECKING:
    from loaderlens.api.trace import Trace
    from loaderlens.api.watch import Watch

DEFAULT_NAME = "ll_traces"
MAX_SHOWN = 6
_ANY_ERROR = "Exception"


def register(shell: Any) -> None:
    """Add the magic to an IPython shell."""
    shell.register_magics(LoaderLensMagics)
    if _shield_prompts not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.insert(0, _shield_prompts)


def _shield_prompts(lines: list[str]) -> list[str]:
    """Hand the body over whole. IPython would strip its prompts and leave its output as code."""
    first = next((number for number, line in enumerate(lines) if line.strip()), None)
    if first is None or lines[first].split()[0] != "%%loaderlens":
        return lines
    options = lines[first].strip().removeprefix("%%loaderlens").strip()
    body = "".join(lines[first + 1 :])
    return [f"get_ipython().run_cell_magic('loaderlens', {options!r}, {body!r})\n"]


@magics_class
class LoaderLensMagics(Magics):
    shell: Any

    @magic_arguments.magic_arguments()
    @magic_arguments.argument(
        "--raises",
        nargs="?",
        const=_ANY_ERROR,
        metavar="ERROR",
        help="The cell fails on purpose, with this class of error if one is named: "
        "show the error and let Run All go on.",
    )
    @magic_arguments.argument(
        "--out", default=DEFAULT_NAME, metavar="NAME", help="The variable for the list of traces."
    )
    @magic_arguments.argument(
        "--static", action="store_true", help="Show summaries, which need no kernel, not explorers."
    )
    @magic_arguments.argument(
        "--detail", choices=("full", "light"), default="full", help="As for `loaderlens.trace`."
    )
    @magic_arguments.argument(
        "--sample-id", metavar="FUNCTION", help="A function that names a sample; quote a lambda."
    )
    @magic_arguments.argument(
        "--no-values", action="store_true", help="Keep samples' contents out of the traces."
    )
    @magic_arguments.argument(
        "--no-carry-classes",
        action="store_true",
        help="Let classes that are defined in a cell fail in spawned workers, as in plain torch.",
    )
    @magic_arguments.argument(
        "--no-repairs", action="store_true", help="Run the code without imports or other repairs."
    )
    @no_var_expand
    @cell_magic
    def loaderlens(self, line: str, cell: str) -> None:
        """Run the cell, then show the explorer for each DataLoader that it iterated.

        Paste code as it is: prompts, the output between them and a ``__main__`` guard all work.
        The traces are left in the list `ll_traces`.
        """
        options = magic_arguments.parse_argstring(self.loaderlens, line)
        watched = self._watch(options)
        error = None
        watched.__enter__()
        try:
            error = self._run(cell, options.raises, repairs=not options.no_repairs)
        finally:
            # IPython caught the error, and the watch must hear of an interrupt or a lost worker.
            watched.__exit__(None if error is None else type(error), error, None)
        self.shell.user_ns[options.out] = watched.traces
        expected = _is_expected(error, options.raises)
        _show(watched, error, options)
        if error is not None and not expected:
            _skip_next_traceback(self.shell, error)
            raise error

    @no_var_expand
    @line_magic
    def why(self, line: str) -> Any:
        """Explain the last exception, or the one in the variable that is named."""
        from loaderlens.api.why import why

        name = line.strip()
        if name and name not in self.shell.user_ns:
            raise UsageError(f"%why takes nothing, or a variable that holds an exception: {name!r}")
        try:
            return why(self.shell.user_ns[name] if name else None)
        except (RuntimeError, TypeError, ValueError) as error:
            # An ordinary error would take the place of the one to be explained.
            raise UsageError(str(error)) from None

    def _watch(self, options: argparse.Namespace) -> "Watch":
        from loaderlens.api.watch import watch

        if not options.out.isidentifier() or keyword.iskeyword(options.out):
            raise UsageError(f"--out takes a variable's name, such as traces, not {options.out!r}.")
        return watch(
            detail=options.detail,
            sample_id=options.sample_id and self._function(options.sample_id),
            values=not options.no_values,
            carry_classes=not options.no_carry_classes,
        )

    def _function(self, expression: str) -> Any:
        if expression[0] == expression[-1] and expression[0] in "'\"":
            expression = expression[1:-1]
        wanted = "--sample-id takes a function from an earlier cell, or a lambda in quotes"
        try:
            function = self.shell.ev(expression)
        except Exception as error:
            raise UsageError(f"{wanted}. {expression} raised {error!r}.") from None
        if not callable(function):
            raise UsageError(f"{wanted}. {expression} is a {type(function).__name__}.")
        return function

    def _repaired(self, code: str) -> tuple[str, str]:
        from loaderlens.fixes.reproduce.cell import repaired_cell
        from loaderlens.render.markup import Remark

        imports, script = repaired_cell(code, self.shell.user_ns)
        if script.repairs:
            repairs = " ".join(dict.fromkeys(script.repairs))
            display(Remark(f"{repairs} (`--no-repairs` runs the cell as it is.)"))
        return imports, script.code

    def _run(self, cell: str, raises: str | None, *, repairs: bool) -> BaseException | None:
        """Run the body as a cell of its own, so that IPython shows its results and its error."""
        shell, pasted = self.shell, read_pasted(cell)
        imports, code = self._repaired(pasted.code) if repairs else ("", pasted.code)
        show_traceback = shell._showtraceback

        def show_error(kind: type, error: BaseException, lines: list[str]) -> None:
            if _is_clean_exit(error):
                # IPython follows a SystemExit with advice on how to leave the shell.
                warnings.filterwarnings("ignore", "To exit: use", UserWarning, "IPython")
            elif _is_expected(error, raises):
                # As text, since tools take a notebook with an error output for a failed one.
                sys.stdout.flush()
                print(shell.InteractiveTB.stb2text(lines), file=sys.stderr, flush=True)
            else:
                show_traceback(kind, error, lines)

        results = "all" if pasted.had_prompts else shell.ast_node_interactivity
        with (
            _replaced(shell, "_showtraceback", show_error),
            _replaced(shell, "ast_node_interactivity", results),
            # A pasted script's argparse must not read the kernel's arguments.
            _replaced(sys, "argv", sys.argv[:1]),
        ):
            # A line in place of the magic's keeps the cell's line numbers.
            first_line = "" if code.lstrip().startswith("%%") else f"{imports}# %%loaderlens\n"
            result = shell.run_cell(first_line + code)
        error: BaseException | None = result.error_before_exec or result.error_in_exec
        return None if _is_clean_exit(error) else error


def _is_clean_exit(error: BaseException | None) -> bool:
    """How ``sys.exit(main())`` ends a script that went well."""
    return isinstance(error, SystemExit) and not error.code


def _is_expected(error: BaseException | None, raises: str | None) -> bool:
    return error is not None and any(cls.__name__ == raises for cls in type(error).__mro__)


def _show(watched: "Watch", error: BaseException | None, options: argparse.Namespace) -> None:
    from loaderlens.render.markup import Remark

    traces = watched.traces
    if error is None and options.raises:
        display(Remark("This cell was expected to fail (`--raises`), but it ran to its end."))
    elif _is_expected(error, options.raises):
        display(Remark(f"This cell fails on purpose: the {type(error).__name__} was expected."))
    if not traces:
        never_ran = isinstance(error, SyntaxError | ImportError)
        display(watched if watched.findings and not never_ran else Remark(_why_nothing(error)))
    for number in _worth_showing(traces):
        which = f"Loader {number + 1} of {len(traces)}" if len(traces) > 1 else "The loader"
        which += f" ({name})" if (name := traces[number].name) else ""
        display(Remark(f"{which}, as loaderlens saw it. Its trace is `{options.out}[{number}]`."))
        display(traces[number] if options.static else _explorer(traces[number]))
    if len(traces) > MAX_SHOWN:
        more = len(traces) - MAX_SHOWN
        display(Remark(f"Not shown: {more:,} more. Open one with `{options.out}[n].explore()`."))


def _explorer(trace: "Trace") -> Any:
    """IPython in a terminal has no kernel and so no widgets. It gets the summary."""
    return trace.explore() if hasattr(get_ipython(), "kernel") else trace


def _worth_showing(traces: list["Trace"]) -> list[int]:
    """A cell that makes a loader for each epoch gets the first few, and those that failed."""
    failed_first = sorted(range(len(traces)), key=lambda number: traces[number].error is None)
    return sorted(failed_first[:MAX_SHOWN])


def _why_nothing(error: BaseException | None) -> str:
    if error is not None:
        return (
            f"loaderlens has nothing to show: the cell stopped with the {type(error).__name__} "
            "above before any DataLoader was iterated. Mend that, and run the cell again."
        )
    return (
        "loaderlens has nothing to show: this cell iterated no DataLoader. Making one is not "
        "enough, so add a loop, such as `for batch in loader: pass`."
    )


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before, own = getattr(owner, name), name in vars(owner)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
        if not own:
            vars(owner).pop(name, None)


def _skip_next_traceback(shell: Any, shown: BaseException) -> None:
    """Raising is what marks a cell as failed, but this error is on the page already."""
    before = vars(shell).get("showtraceback")
    show = shell.showtraceback

    def show_others(*arguments: Any, **options: Any) -> None:
        if before is None:
            del shell.showtraceback
        else:
            shell.showtraceback = before
        if sys.exception() is not shown:
            show(*arguments, **options)

    shell.showtraceback = show_others
