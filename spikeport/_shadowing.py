"""Our internal packages have ordinary names, which a user's own file can take."""

import sys
from importlib.util import find_spec
from pathlib import Path

# Each package, with a module that only ours has.
_PACKAGES = {
    "snn_models": "origin",
    "hardware_profiles": "accepting",
    "mapper": "survey",
    "simulator": "populations",
    "snn_base": "event_queue",
}


def check() -> None:
    for name, module in _PACKAGES.items():
        loaded = sys.modules.get(name)
        found = loaded.__spec__ if loaded else find_spec(name)
        folders = (found.submodule_search_locations or []) if found else []
        if found and not any((Path(folder) / f"{module}.py").exists() for folder in folders):
            raise ImportError(
                f"{found.origin or next(iter(folders))} hides Spikeport's own package {name!r}. "
                "Rename it, or run from another folder."
            )
