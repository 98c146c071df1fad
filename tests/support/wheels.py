"""Tiny wheels, and a package index of them in a folder."""

import io
import subprocess
import sys
import zipfile
from dataclasses import replace


def write_wheel(
    index, name, version, requires=(), python=None, tag="py3-none-any", files=None, extras=None
):
    """Adds it to the index at `index`, which needs no server: its address is a file URL."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Dist: {each}" for each in requires]
    for extra, needed in (extras or {}).items():
        fields += [f"Provides-Extra: {extra}", f"Requires-Dist: {needed}; extra == '{extra}'"]
    fields += [f"Requires-Python: {python}"] if python else []
    contents = {
        **(files or {f"{module}.py": f"__version__ = {version!r}\n"}),
        f"{info}/METADATA": "\n".join(fields) + "\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    record = f"{info}/RECORD"
    contents[record] = "".join(f"{path},,\n" for path in [*contents, record])
    folder = index / name
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{module}-{version}-{tag}.whl", "w") as wheel:
        for path, text in contents.items():
            wheel.writestr(path, text)
    links = [f'<a href="{each.name}">{each.name}</a>' for each in sorted(folder.glob("*.whl"))]
    (folder / "index.html").write_text("\n".join(links))


def write_project(folder, dependencies, python=">=3.10", more=""):
    folder.mkdir(parents=True, exist_ok=True)
    fields = f'name = "mine"\nversion = "1"\nrequires-python = "{python}"'
    (folder / "pyproject.toml").write_text(
        f"[project]\n{fields}\ndependencies = {dependencies}\n{more}\n"
    )


def uv_lock(folder, index):
    options = ["--no-cache", "--default-index", index.as_uri(), "--python", sys.executable]
    subprocess.run([sys.executable, "-m", "uv", "lock", "-q", *options], cwd=folder, check=True)


def send_folder(connection, folder, target):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for path in folder.rglob("*"):
            files.write(path, path.relative_to(folder))
    connection.put(archive, "sent.zip")
    connection.run(f"unzip -q -o sent.zip -d {target}", hide=True)


def as_workers(hosts, slices=1, devices=4):
    """The hosts as the workers of one TPU."""
    shared = {"key": "train", "name": "train", "type": f"v6e-{devices * len(hosts) // slices}"}
    shared |= {"worker_count": len(hosts), "slice_count": slices, "devices": devices}
    shared |= {"peers": [host.address for host in hosts], "total_devices": devices * len(hosts)}
    return [
        replace(host, tpu={**shared, "worker_index": index, "slice": index * slices // len(hosts)})
        for index, host in enumerate(hosts)
    ]
