"""Find the installed module that registers an environment id, by reading source files and importing nothing."""

import importlib.metadata
import importlib.util
import pkgutil
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

MAX_FILES_PER_PACKAGE = 2000
MAX_DATA_FILES = 10
_GYM_REQUIREMENT_PATTERN = re.compile(r"(?i)gym(nasium)?(?![\w-])")
_REGISTER_PATTERN = re.compile(r"\bregister\w*\(")


def _list_candidate_packages() -> list[str]:
    """Return the top-level modules that require Gym or Gymnasium, or whose names suggest environments."""
    names = {module.name for module in pkgutil.iter_modules() if re.search("(?i)gym|env", module.name)}
    for distribution in importlib.metadata.distributions():
        if any(map(_GYM_REQUIREMENT_PATTERN.match, distribution.requires or ())):
            names.update((distribution.read_text("top_level.txt") or "").split())
            names.update(path.parts[0].removesuffix(".py") for path in distribution.files or () if path.suffix == ".py")
            names.add(distribution.name.replace("-", "_"))  # an editable install lists no source files
    return sorted(name for name in names - {"gym", "gymnasium", "qscope", "tests"} if name.isidentifier())


def _iterate_modules(package: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and the source file of `package` and of each module in it."""
    spec = importlib.util.find_spec(package)
    if spec and spec.submodule_search_locations is None and spec.origin:
        yield package, Path(spec.origin)
    for directory in (spec and spec.submodule_search_locations) or ():
        for path in islice(Path(directory).rglob("*.py"), MAX_FILES_PER_PACKAGE):
            parts = package, *path.relative_to(directory).with_suffix("").parts
            if all(part.isidentifier() and not part.startswith(("test", "example", "__main__")) for part in parts[1:]):
                yield ".".join(parts).removesuffix(".__init__"), path


def _matches_template(template: str, env_id: str) -> bool:
    """Return whether the format string `template` could produce `env_id`, and fixes the start of its name."""
    literals = re.split(r"\{[^}]*\}|%[sd]", template)
    is_specific = len(literals) == 1 or len(literals[0]) > 3 or len(literals[-1]) > len("-v0") + 3
    return is_specific and bool(re.fullmatch(".*".join(map(re.escape, literals)), env_id))


def find_registering_module(env_id: str) -> str | None:
    """Return the name of the installed module whose source registers `env_id`, or None if none is found."""
    matches = []
    for package in _list_candidate_packages():
        for module_name, path in _iterate_modules(package):
            with suppress(OSError):
                source = path.read_text("utf-8", "replace")
                if not _REGISTER_PATTERN.search(source):
                    continue
                if ".json" in source:  # it may read its ids from a data file
                    data_paths = islice(path.parent.rglob("*.json"), MAX_DATA_FILES)
                    source += "".join(data_path.read_text("utf-8", "replace") for data_path in data_paths)
                templates = set(re.findall(r"""["']([\w/.{}%-]+)["']""", source))
                if any(_matches_template(template, env_id) for template in templates):
                    matches.append((env_id not in templates, module_name.count("."), module_name))
    return min(matches)[-1] if matches else None
