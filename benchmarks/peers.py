"""Each peer lives in a throwaway environment of its own, under `.peers/`."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent / ".peers"


def install(name, requirements, *, python=None, dependencies=True):
    """The peer's environment, made on first use. `python` is an interpreter's path, or a version such as ">=3.12"."""
    folder, uv = ROOT / name, [sys.executable, "-m", "uv", "--quiet"]
    stamp = folder / "requirements.txt"
    if not stamp.exists() or stamp.read_text().split() != requirements:
        print(f"Installing {name} in {folder}", file=sys.stderr)
        make = [*uv, "venv", "--clear", "--no-project", "--no-python-downloads", "--python", python or sys.executable]
        if subprocess.run([*make, folder]).returncode:
            raise SystemExit(f"{name} needs Python {python}. Put one on PATH, or name it with --peer-python.")
        options = ["--python", folder, "--compile-bytecode", *([] if dependencies else ["--no-deps"])]
        subprocess.run([*uv, "pip", "install", *options, *requirements], check=True)
        stamp.write_text("\n".join(requirements))
    return folder
