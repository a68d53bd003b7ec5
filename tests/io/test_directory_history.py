"""A seeded state-machine test of commands, crashes and user edits in one result directory."""

import errno
import os
import random
import signal
from pathlib import Path

import pytest
from support import get_scripted_model, read_clip_rows, read_csv, read_jsonl, write_jsonl

import probegen

USER_FILE_NAMES = [
    *("metrics.csv", "breakdown.csv", "spelling.csv", "report.html", "skipped.jsonl", "notes.txt"),
    *("reference-errors.csv", "plots/user.svg", "alignments/hash_audio.txt", "audio/user.flac"),
    *("predictions/README.txt", "predictions/hash_audio.jsonl", "previous/1/metrics.csv"),
]
CONDITIONS = [{}, {"quiet": [{"gain": {"db": -6}}]}, {"masked": ["silence"]}]


class DirectoryStateMachine:
    """A result directory. Each method whose name starts with `step_` is one transition."""

    def __init__(self, root, speech, seed):
        self.path, self.random = root / "out", random.Random(seed)
        corpus = write_jsonl(root / "in.jsonl", read_clip_rows(speech / "manifest.jsonl")[:2])
        self.recipe = {"corpus": str(corpus), "probes": ["masked-number", "spelling"]}
        self.user_files = {}  # the name of each file that the user wrote or changed, by content
        self.outcomes = []

    def read_files(self):
        return {
            path.relative_to(self.path).as_posix(): path.read_bytes()
            for path in self.path.rglob("*")
            if path.is_file() and not path.relative_to(self.path).parts[0].startswith(".")
        }

    def run_recipe(self, model="hash_audio", **options):
        overrides = {
            "conditions": self.random.choice(CONDITIONS),
            "models": [get_scripted_model(model)],
        }
        options |= {"allow_code": True, "report": False, "resume": True}
        probegen.run(self.recipe | overrides, self.path, **options)

    def choose_command(self):
        by, conditions = self.random.choice([[], ["speaker"]]), self.random.choice(CONDITIONS)
        return self.random.choice(
            [
                self.run_recipe,
                self.run_recipe,
                lambda: probegen.score(self.path, by=by, report=False),
                lambda: probegen.score(self.path),
                lambda: probegen.report(self.path),
                lambda: probegen.transcribe(
                    self.path, [get_scripted_model("hash_audio")], resume=True
                ),
                lambda: probegen.generate(self.recipe | {"conditions": conditions}, self.path),
            ]
        )

    def try_command(self, command):
        """Run `command`, and assert that no file changes if it raises `ProbegenError`."""
        snapshot = self.read_files()
        try:
            command()
            self.outcomes.append("succeeded")
        except probegen.ProbegenError:
            self.outcomes.append("failed")
            assert self.read_files() == snapshot

    def step_run_command(self):
        self.try_command(self.choose_command())

    def step_run_failing_command(self):
        failures = [
            lambda: self.run_recipe("broken"),
            lambda: probegen.score(self.path, by=["speakr"]),
        ]
        self.try_command(self.random.choice(failures))

    def step_interrupt_command(self):
        """Inject SIGKILL or ENOSPC at a random rename or deletion in the directory."""
        command, remaining_count = self.choose_command(), self.random.randint(1, 22)
        is_kill, had_scores = self.random.random() < 0.7, (self.path / "metrics.csv").exists()

        def inject_fault(original_method):
            def run_operation(path, *args, **kwargs):
                nonlocal remaining_count
                remaining_count -= Path(path).is_relative_to(self.path)
                if remaining_count == 0 and is_kill:
                    os.kill(os.getpid(), signal.SIGKILL)
                if remaining_count == 0:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return original_method(path, *args, **kwargs)

            return run_operation

        if not (child_pid := os.fork()):
            try:
                Path.replace, Path.unlink = map(inject_fault, (Path.replace, Path.unlink))
                command()
            finally:
                os._exit(0)
        is_killed = os.WIFSIGNALED(os.waitpid(child_pid, 0)[1])
        self.outcomes.append("killed" if is_killed else "exited")
        if had_scores and command == self.run_recipe:
            assert (self.path / "metrics.csv").exists()
        # The next command completes an interrupted commit, even if its options are invalid.
        with pytest.raises(probegen.InputError):
            probegen.score(self.path, by=["speakr"])

    def step_write_user_file(self):
        name = self.random.choice(
            [*USER_FILE_NAMES, *(n for n in sorted(self.read_files()) if "audio/" in n)]
        )
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        previous_content = path.read_bytes() if path.exists() else b""
        self.user_files.pop(previous_content, None)
        path.write_bytes(content := previous_content + b"\nuser %d" % self.random.getrandbits(64))
        self.user_files[content] = name

    def step_remove_user_files(self):
        for name, content in self.read_files().items():
            if content in self.user_files and name != "notes.txt":
                del self.user_files[content]
                (self.path / name).unlink()
        self.run_recipe()

    def check_invariants(self):
        files = self.read_files()
        assert not [n for data, n in self.user_files.items() if data not in files.values()]
        if "metrics.csv" in files and files["metrics.csv"] not in self.user_files:
            variants = read_jsonl(self.path / "manifest.jsonl")
            conditions = {row["condition"] for row in read_csv(self.path / "metrics.csv")}
            assert conditions == {row["condition"] for row in variants}
            judged_ids = {row["id"] for row in read_jsonl(self.path / "verdicts.jsonl")}
            assert judged_ids == {row["id"] for row in variants}
            assert all(row["audio_filepath"] in files for row in variants)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="os.fork is unavailable")
@pytest.mark.parametrize("seed", range(int(os.environ.get("PROBEGEN_TEST_SEEDS", "3"))))
def test_random_operations_preserve_user_files_and_results(speech, tmp_path, seed):
    machine = DirectoryStateMachine(tmp_path, speech, seed)
    machine.run_recipe()
    step_weights = {
        machine.step_run_command: 4,
        machine.step_interrupt_command: 5,
        machine.step_run_failing_command: 1,
        machine.step_write_user_file: 2,
        machine.step_remove_user_files: 2,
    }
    for step in machine.random.choices(list(step_weights), list(step_weights.values()), k=60):
        step()
        machine.check_invariants()
    assert {"succeeded", "failed", "killed"} <= set(machine.outcomes)
    machine.step_remove_user_files()
    machine.check_invariants()
    assert read_csv(machine.path / "metrics.csv")
    assert not list(machine.path.rglob(".*"))
