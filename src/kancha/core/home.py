import os
from pathlib import Path

STATE_FOLDER = ".kancha"  # Beside kancha.yaml; it holds everything that a project stores.


def kancha_home() -> Path:
    """The folder for what belongs to the user rather than to one project, such as models. It may not exist yet."""
    if home := os.environ.get("KANCHA_HOME"):
        return Path(home).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute() / "kancha"
