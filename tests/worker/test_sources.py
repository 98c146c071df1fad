"""The tasks that fetch things, against a web server and repositories on the guest itself."""

import hashlib
import io
import shlex
import tarfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.guests

WEB = "http://127.0.0.1:8000"


@pytest.fixture(scope="module")
def guest(make_guests):
    [guest] = make_guests(1)
    server = shlex.quote((Path(__file__).parent / "web_server.py").read_text())
    guest.sh(f"mkdir -p www/private; setsid python3 -c {server} > /srv/web.log 2>&1 < /dev/null")
    guest.sh("git config --system user.name tests; git config --system user.email t@example.com")
    return guest


def test_get_url(guest):
    guest.sh("echo one > www/f; touch -d yesterday www/f; mkdir got")
    task = f"get_url: {{url: '{WEB}/f', dest: /srv/got, mode: '0600'}}"
    guest.converges(task, "ls -A got; cat got/f; stat -c %a got/f", "f\none\n600")
    guest.sh("echo two > www/f; touch -d yesterday www/f")
    assert guest.changes(f"get_url: {{url: '{WEB}/f', dest: /srv/got/f}}") == 0
    guest.converges(
        f"get_url: {{url: '{WEB}/f', dest: /srv/got/f, force: true}}", "cat got/f", "two"
    )
    guest.sh("cd www; echo three > f; sha256sum f > SUMS")
    task = f"get_url: {{url: '{WEB}/f', dest: /srv/got/f, checksum: 'sha256:{WEB}/SUMS'}}"
    guest.converges(task, "cat got/f", "three")
    guest.sh("cd www; echo tagged > g; sha256sum --tag f g > SUMS")
    task = f"get_url: {{url: '{WEB}/g', dest: /srv/got/g, checksum: 'sha256:{WEB}/SUMS'}}"
    guest.converges(task, "cat got/g", "tagged")
    digest = hashlib.sha256(b"three\n").hexdigest()
    task = f"get_url: {{url: '{WEB}/gone', dest: /srv/got/f, checksum: 'sha256:{digest}'}}"
    assert guest.changes(task) == 0


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (f"url: '{WEB}/cut'", "after 4 of 100 bytes"),
        (f"url: '{WEB}/gone'", "HTTP 404"),
        (f"url: '{WEB}/', checksum: 'sha256:00'", "not kept"),
    ],
)
def test_a_bad_download_replaces_nothing(guest, arguments, reason):
    guest.sh("echo old > precious")
    task = f"get_url: {{{arguments}, dest: /srv/precious, force: true}}"
    guest.refuses(task, reason, "ls -A; cat precious")


def test_a_password_is_sent_to_its_own_site_only_and_never_shown(guest):
    guest.sh("echo inside > www/private/f")
    site = "http://me:s3cret@127.0.0.1:8000/private"
    assert guest.changes(f"get_url: {{url: '{site}/f', dest: /srv/p}}") == 1
    error = guest.refuses(f"get_url: {{url: '{site}/moved', dest: /srv/q}}", "HTTP 401", "ls")
    assert "s3cret" not in error


def test_unarchive_from_the_host_and_from_a_url(guest):
    guest.sh("""
        mkdir -p app/bin out zipped; echo run > app/bin/run; chmod 755 app/bin/run
        ln -s bin/run app/link; ln app/bin/run app/hard; echo no > app/bin/x.log
        tar czf app.tgz app; python3 -m zipfile -c www/app.zip app/bin
    """)
    task = (
        "unarchive: {src: /srv/app.tgz, dest: /srv/out, remote_src: true, owner: tpu, mode: o-x,"
        " extra_opts: [--strip-components=1], exclude: ['*.log']}"
    )
    look = "cd out; find . -mindepth 1 -printf '%P %y %m %n %u\\n' | grep -v ' d ' | sort; cat link"
    expected = "bin/run f 754 2 tpu\nhard f 754 2 tpu\nlink l 777 1 tpu\nrun"
    guest.converges(task, look, expected)
    guest.sh("echo fun > out/bin/run")
    guest.converges(task, look, expected)
    task = f"unarchive: {{src: '{WEB}/app.zip', dest: /srv/zipped, remote_src: true}}"
    guest.converges(task, "diff -r app/bin zipped/bin && stat -c %a zipped/bin/run", "755")
    guest.sh("head -c 150 app.tgz > cut.tgz")
    guest.refuses("unarchive: {src: /srv/cut.tgz, dest: /tmp, remote_src: true}", "archive", "true")


def write_tar(path, name, link=None):
    with tarfile.open(path, "w") as tar:
        if link:
            entry = tarfile.TarInfo("door")
            entry.type, entry.linkname = tarfile.SYMTYPE, link
            tar.addfile(entry)
        entry = tarfile.TarInfo(name)
        entry.size = 2
        tar.addfile(entry, io.BytesIO(b"hi"))


def test_unarchive_from_the_controller_stays_inside_dest(guest):
    guest.sh("mkdir box")
    task = "unarchive: {src: a.tar, dest: /srv/box}"
    write_tar(guest.folder / "a.tar", "deep/f")
    guest.converges(task, "cat box/deep/f", "hi")
    for name, link in [("../escaped", None), ("door/escaped", "/srv")]:
        write_tar(guest.folder / "a.tar", name, link)
        guest.refuses(task, "outside /srv/box", "ls")


def commit(guest, repository, text, file="f"):
    return guest.sh(f"""
        git init -qb main {repository} 2>&-; cd {repository}; echo {text} > {file}
        git add {file}; git commit -qm {text}; git rev-parse HEAD
    """)


@pytest.mark.parametrize("depth", [0, 1])
def test_git_follows_a_branch_a_tag_and_a_commit(guest, depth):
    origin, look = f"origin{depth}", f"cat clone{depth}/f"
    where = f"repo: 'file:///srv/{origin}', dest: /srv/clone{depth}, depth: {depth}"
    first = commit(guest, origin, "one")
    commit(guest, origin, "two")
    guest.sh(f"git -C {origin} tag -am v2 v2")
    commit(guest, origin, "three")
    guest.converges(f"git: {{{where}}}", look, "three")
    guest.sh(f"git -C {origin} reset -q --hard HEAD~")
    commit(guest, origin, "rewritten")
    guest.converges(f"git: {{{where}, version: main}}", look, "rewritten")
    guest.converges(f"git: {{{where}, version: v2}}", look, "two")
    guest.converges(f"git: {{{where}, version: '{first}'}}", look, "one")
    assert guest.changes(f"git: {{{where}}}") == 1
    assert guest.sh(look) == "rewritten"


def test_git_loses_no_work_unless_forced(guest):
    commit(guest, "upstream", "one")
    task = "git: {repo: /srv/upstream, dest: /srv/work}"
    guest.changes(task)
    commit(guest, "upstream", "theirs", "new")
    look = "cd work; git rev-parse HEAD; cat *"
    guest.sh("echo edited > work/f")
    guest.refuses(task, "local changes", look)
    guest.sh("cd work; git checkout -q f; echo mine > new")
    guest.refuses(task, "would be overwritten", look)
    commit(guest, "work", "mine", "new")
    guest.refuses(task, "never pushed", look)
    guest.converges(task.replace("}", ", force: true}"), "cat work/new", "theirs")
    guest.refuses("git: {repo: /srv/upstream, dest: /srv/www}", "not empty", "ls -A www")


def test_git_uses_a_password_without_storing_it_and_fetches_submodules(guest):
    commit(guest, "www/private/part", "part")
    commit(guest, "www/private/whole", "whole")
    guest.sh("""
        cd www/private/whole; git config -f .gitmodules submodule.part.path part
        git config -f .gitmodules submodule.part.url ../../part/.git; git add .gitmodules
        git update-index --add --cacheinfo 160000,$(git -C ../part rev-parse HEAD),part
        git commit -qm part; git update-server-info; git -C ../part update-server-info
    """)
    task = "git: {repo: 'http://me:s3cret@127.0.0.1:8000/private/whole/.git', dest: /srv/both}"
    guest.converges(task, "cat both/f both/part/f; grep -r s3cret both", "whole\npart")


@pytest.mark.long
def test_pip(guest):
    venv = "virtualenv: /srv/venv"
    look = "venv/bin/python -c 'import six; print(six.__version__)' 2>&-"
    guest.converges(f"pip: {{name: six, version: 1.16.0, {venv}}}", look, "1.16.0")
    guest.sh("echo 'six>=1.17' > requirements.txt")
    guest.converges(f"pip: {{requirements: requirements.txt, chdir: /srv, {venv}}}", look, "1.17.0")
    guest.converges(f"pip: {{name: Six, state: absent, {venv}}}", look, "")
    guest.sh("rm -r venv/lib/*/site-packages/pip")
    assert guest.changes(f"pip: {{name: setuptools, {venv}}}") == 0  # so pip was not started


def test_a_password_in_a_requirements_url_is_not_on_pips_command_line(guest):
    guest.sh("""\
        python3 -m pip download -q --dest www/private six==1.16.0
        printf '#!/bin/sh\\necho "$@" >> /srv/pip-words; exec python3 -m pip "$@"' > spy
        chmod +x spy
        """)
    url = "http://me:s3cret@127.0.0.1:8000/private/six-1.16.0-py2.py3-none-any.whl"
    options = "executable: /srv/spy, extra_args: --target /srv/lib"
    guest.changes(f"pip: {{name: 'six @ {url}', {options}}}")
    assert guest.sh("ls lib/six.py")
    words = guest.sh("cat pip-words")
    assert "install" in words
    assert "s3cret" not in words


@pytest.mark.long
def test_an_editable_url_may_hold_a_space(guest):
    guest.sh("""\
        mkdir 'my code' && touch 'my code/mine.py'
        echo 'from setuptools import setup; setup(name="mine")' > 'my code/setup.py'
        """)
    options = "editable: true, virtualenv: /srv/editable, extra_args: --no-build-isolation"
    guest.changes(f"pip: {{name: 'file:///srv/my code', {options}}}")
    found = guest.sh("editable/bin/python -c 'import mine; print(mine.__file__)'")
    assert found.strip() == "/srv/my code/mine.py"
