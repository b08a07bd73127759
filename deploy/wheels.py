"""Gather a hospital's wheels in a folder, from which it installs offline. See docs/installing.md."""

import argparse
import hashlib
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
CORE, REQUIREMENTS, UNIT = "hospital", "requirements.txt", "consilium@.service"
EXTRAS = [group for group in PROJECT["dependency-groups"] if group != CORE]


def _pip(*arguments: str | Path) -> None:
    if subprocess.run(
        [sys.executable, "-m", "pip", *arguments, "--quiet", "-c", "constraints.txt"], cwd=ROOT
    ).returncode:
        sys.exit("Error: pip could not gather the wheels. Its reason is above.")


def _copy_source(folder: Path) -> None:
    """A build in the project's own folder would take in whatever an earlier one left in build/."""
    for package in (pattern.rstrip("*") for pattern in PROJECT["tool"]["setuptools"]["packages"]["find"]["include"]):
        shutil.copytree(ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, folder)


def gather(folder: Path, extras: list[str]) -> None:
    """Only published wheels, so that no package's own build script runs."""
    download: list[str | Path] = ["download", "--only-binary=:all:", "--dest", folder]
    _pip(*download, *(f"--group={group}" for group in (CORE, *extras)))
    _pip(*download, "--no-deps", "flwr")
    with TemporaryDirectory() as source:
        _copy_source(Path(source))
        _pip("wheel", "--no-deps", "--wheel-dir", folder, source)
    shutil.copy(ROOT / "deploy" / UNIT, folder)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def pin(folder: Path) -> list[Path]:
    """Writes the list of the folder's wheels, with their hashes."""
    wheels = sorted(folder.glob("*.whl"), key=lambda wheel: wheel.name.lower())
    lines = ("{}=={} --hash=sha256:{}\n".format(*wheel.name.split("-")[:2], _sha256(wheel)) for wheel in wheels)
    (folder / REQUIREMENTS).write_text("".join(lines), encoding="utf-8")
    return wheels


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m deploy.wheels", description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one")
    parser.add_argument("extras", nargs="*", choices=EXTRAS)
    options = parser.parse_args()
    folder = options.folder.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        sys.exit(f"Error: {options.folder} exists already. Choose another folder, or delete it.")
    try:
        with TemporaryDirectory() as scratch:  # A failed attempt leaves nothing that could pass for the whole.
            gather(Path(scratch), options.extras)
            wheels = pin(Path(scratch))
            megabytes = sum(wheel.stat().st_size for wheel in wheels) / 1e6
            folder.mkdir(parents=True, exist_ok=True)
            for path in Path(scratch).iterdir():
                shutil.move(path, folder)
    except OSError as error:
        sys.exit(f"Error: {error}")
    print(f"Wrote {len(wheels)} wheels ({megabytes:,.0f} MB) to {options.folder}.")
    print(f"The SHA-256 of {REQUIREMENTS} is {_sha256(folder / REQUIREMENTS)}.")


if __name__ == "__main__":
    main()
