"""The plugin registry. Built-ins are entry points of this distribution, so they come in by the same door."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from kancha.core.errors import ConfigError, suggest

Kind = Literal["providers", "parsers"]


class Registry:
    """Finds plugins in the entry-point groups `kancha.KIND`, and imports each on first use."""

    def __init__(self) -> None:
        self._kinds: dict[Kind, dict[str, EntryPoint]] = {}

    def names(self, kind: Kind) -> list[str]:
        return sorted(self._of(kind))

    def load(self, kind: Kind, name: str) -> Any:
        points = self._of(kind)
        if name not in points:
            raise ConfigError(f"There is no {name!r} among the installed {kind}.{suggest(name, points)}")
        try:
            return points[name].load()
        except Exception as error:
            raise ConfigError(
                f"The plugin {name!r} ({points[name].value}) failed to load: {error}. Reinstall its package."
            ) from error

    def _of(self, kind: Kind) -> dict[str, EntryPoint]:
        if kind not in self._kinds:
            found: dict[str, EntryPoint] = {}
            for point in entry_points(group=f"kancha.{kind}"):
                first = found.setdefault(point.name, point)
                if first.value != point.value:
                    raise ConfigError(
                        f"Two {kind} are named {point.name!r}: {first.value} and {point.value}. Uninstall one."
                    )
            self._kinds[kind] = found
        return self._kinds[kind]
