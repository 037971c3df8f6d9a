"""`loaderlens run` leaves the script as Python runs it."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

import loaderlens as ll
from loaderlens.cli.parser import parse
from tests.ranks.jobs import environment

REPORTER = """
import os, sys
main = sys.modules["__main__"]
print(sys.argv, __name__, __file__, __spec__ and __spec__.name, sorted(vars(main)))
print(sys.path, sys.stdin.read(), "torch" in sys.modules, sys.flags.optimize)
sys.exit(7)
"""


def python(folder, *arguments, **variables):
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=environment(TMPDIR=str(folder), **variables),
        input="typed",
        capture_output=True,
        text=True,
        timeout=120,
    )


def run(folder, script, *options):
    (folder / "script.py").write_text(textwrap.dedent(script))
    return python(folder, "-m", "loaderlens", "run", *options, "script.py")


@pytest.mark.parametrize("target", [["tools/reporter.py"], ["-m", "tools.reporter"]])
def test_the_script_sees_what_python_shows_it(tmp_path, target):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/reporter.py").write_text(REPORTER)
    arguments = [*target, "-o", "mine", "--", "--help", "-m", "a b"]
    plain = python(tmp_path, "-O", *arguments)
    traced = python(tmp_path, "-O", "-m", "loaderlens", "run", "-o", "out", *arguments)
    assert (traced.returncode, traced.stdout) == (7, plain.stdout)
    assert "iterated no DataLoader" in traced.stderr


@pytest.mark.parametrize(
    "ending", ["raise ValueError('x')", "raise SystemExit('x')", "def", "raise KeyboardInterrupt"]
)
def test_a_failure_reads_and_exits_as_without(tmp_path, ending):
    traced = run(tmp_path, ending, "--quiet", "-o", "out")
    plain = python(tmp_path, "script.py")
    assert (traced.returncode, traced.stderr) == (plain.returncode, plain.stderr)


def test_the_machines_own_sitecustomize_still_runs(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("MARK = 'theirs'")
    (tmp_path / "script.py").write_text("import sys; print(sys.modules['sitecustomize'].MARK)")
    paths = [str(tmp_path / "site"), environment()["PYTHONPATH"]]
    arguments = "-m", "loaderlens", "run", "-o", "out", "script.py"

    assert python(tmp_path, *arguments, PYTHONPATH=os.pathsep.join(paths)).stdout == "theirs\n"


def test_spawned_workers_a_crash_and_the_options(tmp_path):
    script = """
        import os
        from torch.utils.data import DataLoader

        class Notes:
            def __len__(self):
                return 8

            def __getitem__(self, index):
                return {"name": f"n{index}", "text": "secret " * (1 // (index - 5) + 2)}

        if __name__ == "__main__":
            os.chdir("..")
            for batch in DataLoader(Notes(), 2, num_workers=1, multiprocessing_context="spawn"):
                print(batch["name"])
    """
    ended = run(tmp_path, script, "-o", "out", "--sample-id", "name", "--no-values")
    assert (ended.returncode, ended.stdout) == (1, "['n0', 'n1']\n['n2', 'n3']\n")
    traceback, verdict = ended.stderr.split("loaderlens: the verdict")
    assert "ZeroDivisionError" in traceback
    assert "ERROR getitem-error" in verdict
    trace = ll.load(tmp_path / "out")
    assert trace.findings[0].indices == [5]
    assert trace.samples.sample_id[:4].tolist() == ["n0", "n1", "n2", "n3"]
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not any(b"secret secret" in path.read_bytes() for path in files)


@pytest.mark.extended
@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_script_that_imports_loaderlens_first_can_be_opened(tmp_path):
    script = """
        import os, signal
        from loaderlens import TracedDataLoader

        for step, batch in enumerate(TracedDataLoader(range(40), 4)):
            if step == 2:
                os.kill(os.getpid(), signal.SIGKILL)
    """
    ended = run(tmp_path, script, "--detail", "light")
    assert ended.returncode == -signal.SIGKILL
    folder = ended.stderr.removeprefix("loaderlens: recording in ").strip()
    trace = ll.load(folder)
    assert trace.samples.dataset_index.tolist() == list(range(12))
    assert not trace.complete


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "name a script"),
        (["-m"], "name a script"),
        (["missing.py"], "There is no script missing.py"),
        (["-o", "script.py", "script.py"], "is a file"),
        (["--max-bytes", "1K", "script.py"], "at least 256K"),
        (["--detail", "some", "script.py"], "invalid choice"),
    ],
)
def test_bad_arguments_are_refused_before_the_script_starts(tmp_path, arguments, said):
    (tmp_path / "script.py").write_text("print('ran')")
    ended = python(tmp_path, "-m", "loaderlens", "run", *arguments)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert said in ended.stderr
    assert "Traceback" not in ended.stderr


@pytest.mark.parametrize("options", ["-q -o out", "-qo out", "-qoout", "--output=out -q"])
def test_the_script_is_found_behind_any_spelling_of_the_options(options):
    arguments = parse(["run", *options.split(), "train.py", "-o", "mine"])
    assert (arguments.output, arguments.quiet) == ("out", True)
    assert arguments.passed_on == ["train.py", "-o", "mine"]
