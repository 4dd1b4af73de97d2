#!/usr/bin/env python3
"""Packs berth as a tarball to unpack in /usr/local, and prints the tarball's path."""

import argparse
import json
import platform
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMPLETIONS = {
    "bash": "share/bash-completion/completions/berth",
    "fish": "share/fish/vendor_completions.d/berth.fish",
    "zsh": "share/zsh/site-functions/_berth",
}
LICENCE_FILES = ("LICENSE", "LICENCE", "COPYING", "NOTICE")
NOTICE = """berth is linked with these crates, unchanged. `cargo fetch` in berth's source downloads the source of each.
Where a crate offers MPL-2.0 or the LGPL, berth takes MPL-2.0.

"""


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True)


def notices() -> str:
    """The licences of the crates in the executable. Each text stands once, under the crates that have it."""
    tree = "cargo tree --locked --package berth --edges normal --prefix none"
    linked = {tuple(line.split()[:2]) for line in output(*tree.split()).splitlines()}
    listing = "cargo metadata --locked --format-version 1 --filter-platform host-tuple"
    crates_by_text: dict[str, list[str]] = {}
    for crate in json.loads(output(*listing.split()))["packages"]:
        name, version = crate["name"], f"v{crate['version']}"
        if crate["source"] and (name, version) in linked:
            folder = Path(crate["manifest_path"]).parent
            # A bundled C library has its licence one level down.
            files = sorted([*folder.glob("*"), *folder.glob("*/LICENSE")])
            texts = [
                file.read_text(errors="replace").strip()
                for file in files
                if file.is_file() and file.name.upper().startswith(LICENCE_FILES)
            ]
            for text in texts or ["These crates ship no licence file."]:
                entry = f"{name} {version} ({crate['license'] or 'see below'})"
                crates_by_text.setdefault(text, []).append(entry)
    return NOTICE + "".join(
        "\n".join(["=" * 80, *crates, "", text, "\n"])
        for text, crates in crates_by_text.items()
    )


def lay_out(executable: Path, prefix: Path) -> None:
    def place(name: str) -> Path:
        (prefix / name).parent.mkdir(parents=True, exist_ok=True)
        return prefix / name

    shutil.copy(executable, place("bin/berth"))
    shutil.copytree(ROOT / "examples/systemd", place("lib/systemd/system"))
    for shell, name in COMPLETIONS.items():
        place(name).write_text(output(executable, "completions", shell))
    for name in ("README.md", "LICENSE"):
        shutil.copy(ROOT / name, place(f"share/berth/{name}"))
    for name in ("docs", "examples"):
        shutil.copytree(ROOT / name, place(f"share/berth/{name}"))
    place("share/berth/THIRD-PARTY").write_text(notices())


def as_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "root", "root"
    return entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--berth", type=Path, help="pack this, and build nothing")
    parser.add_argument("--to", type=Path, default=ROOT / "target", help="a folder")
    options = parser.parse_args()
    if not options.berth:
        output("cargo", "build", "--release", "--locked", "--package", "berth")
    executable = (options.berth or ROOT / "target/release/berth").resolve()
    if not executable.is_file():
        parser.error(f"there is no executable {executable}; name it with --berth")
    version = output(executable, "--version").split()[-1]
    options.to.mkdir(parents=True, exist_ok=True)
    tarball = options.to / f"berth-{version}-linux-{platform.machine()}.tar.gz"
    with tempfile.TemporaryDirectory() as prefix:
        lay_out(executable, Path(prefix))
        with tarfile.open(tarball, "w:gz", compresslevel=6) as archive:
            # Files alone, so that unpacking changes no folder that exists.
            for file in sorted(Path(prefix).rglob("*")):
                if file.is_file():
                    archive.add(file, file.relative_to(prefix), filter=as_root)
    print(tarball)


if __name__ == "__main__":
    main()
