"""`up` does not load a file twice over, and still refuses a bad one with exit code 2."""

import shutil
import sys

import pytest

from tests.support.projects import ProjectInSandbox
from tpustack.base.errors import BadInput
from tpustack.ops import validated

FILE = "extends: base.yaml\ntpus: {a: {count: 3, playbooks: [./site.yaml]}}"
BASE = "project: my-project\ntpus: {a: {type: v6e-8, zone: europe-west4-a, capacity: spot}}"
PLAY = "- {hosts: all, tasks: [{copy: {src: data.txt, dest: /tmp/data}}]}"
FILES = {"dev.yaml": FILE, "base.yaml": BASE, "site.yaml": PLAY, "data.txt": "1"}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("TPUSTACK_CACHE_DIR", str(tmp_path / "cache"))
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    assert validated.count_tpus(tmp_path / "dev.yaml") == 3
    return tmp_path / "dev.yaml"


def test_an_unchanged_file_is_not_loaded_again(file, monkeypatch):
    monkeypatch.delattr(validated, "load")
    assert validated.count_tpus(file) == 3


@pytest.mark.parametrize("name", FILES)
def test_a_change_to_anything_that_it_reads_is_noticed(file, name):
    if name == "data.txt":
        file.with_name(name).unlink()
    else:
        file.with_name(name).write_text("[")
    with pytest.raises(BadInput):
        validated.count_tpus(file)


def test_a_damaged_note_is_passed_over(file):
    [note] = (file.parent / "cache/validated").iterdir()
    for text in ("", "[]", '{"files": {}}'):
        note.write_text(text)
        assert validated.count_tpus(file) == 3


@pytest.mark.engine
def test_a_file_that_turns_invalid_with_no_edit_is_still_bad_input(sandbox, tmp_path):
    project = ProjectInSandbox(sandbox, tmp_path)
    project.write("code/train.py", "")
    job = "{fit: {command: 'true', code: code, bucket: runs}}"
    tpu = f"{{type: v6e-8, zone: europe-west4-a, capacity: spot, jobs: {job}}}"
    project.declare(f"buckets: {{runs: {{region: europe-west4}}}}\ntpus: {{train: {tpu}}}")
    note = "from tpustack.ops.validated import *; count_tpus(Path('stacks/dev.yaml'))"
    project.run(sys.executable, "-c", note)
    shutil.rmtree(project.folder / "stacks/code")
    refused = project.tpustack("up", "--yes", code=2).output
    assert "Created stack" in refused and refused.count("error: ") == 1, refused
    assert not sandbox.dump()["nodes"]
