"""Finding the files that may be sources, and the output folder that each one's kernels go to."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpubuild_runtime._format.manifest import FOLDER

from ..cache import digests
from ..errors import ConfigError
from . import layout
from .config import Config
from .globs import Glob
from .layout import Top
from .outputs import is_output


@dataclass
class Package:
    """What has one manifest: a top-level package, a namespace's package or a single module."""

    name: str
    output: Path
    """Its output folder in a build in place."""
    installed_output: Path
    """The same, from the root of a wheel."""
    files: list[Path] = field(default_factory=list)
    is_renamed: bool = False
    """Whether the packaging gives it another name than its folder has."""


@dataclass
class Sources:
    """The files of a project that frontends are asked about."""

    packages: list[Package] = field(default_factory=list)
    import_roots: list[Path] = field(default_factory=list)
    homeless: list[Path] = field(default_factory=list)
    """Included files outside the packages, where there is no one package to put them in."""
    folders: set[Path] = field(default_factory=set)
    """Those in which a new file or folder could be, or hold, a source."""
    trees: set[Path] = field(default_factory=set)
    """Those of `folders` that were searched to any depth."""
    old_outputs: set[Path] = field(default_factory=set)
    """The output folders that are there already."""
    staged: Path | None = None
    """A wrapped backend's wheel, unpacked. It is the last of `import_roots`."""


def discover(
    config: Config, packages: Mapping[str, Path] | None = None, staged: Path | None = None
) -> Sources:
    """A project's sources. `packages` is a packaging tool's own list, if it has one.

    With both that and `staged`, the Python modules are exactly those that the wheel has.
    """
    root = config.root
    tops = layout.tops(root, config.document) if packages is None else layout.from_mapping(packages)
    include, exclude = ([*map(Glob.parse, globs)] for globs in (config.include, config.exclude))
    name = layout.project_name(config.document)
    sources = Sources(folders={root}, staged=staged)
    owners = _Owners(tops, name)

    def matches(globs: Sequence[Glob], path: Path) -> bool:
        return bool(globs) and any(glob.matches(_from(root, path)) for glob in globs)

    files: dict[Path, None] = {}
    for top in tops:
        import_root = top.import_root
        if import_root and import_root not in sources.import_roots:
            sources.import_roots.append(import_root)
        sources.folders.add(top.path.parent)
        owners.of(top.path if top.path.suffix == ".py" else top.path / "__init__.py")
        # With `include`, this walk only finds the outputs of earlier builds.
        found = dict.fromkeys(_walk(top.path, sources, _shipped(top)))
        files |= {} if include else found
    copies = (root / "build", root / "dist")
    for glob in include:
        found = dict.fromkeys(_walk(root / glob.start, sources, lambda f: f not in copies))
        files |= {path: None for path in found if matches([glob], path)}
    for folder in sources.import_roots:
        sources.old_outputs.update(filter(is_output, folder.glob(f"?*{FOLDER}")))
    outside: list[Path] = []
    for path in sorted(files):
        if not matches(exclude, path):
            owner = owners.of(path)
            (owner.files if owner else outside).append(path)
    sources.packages = sorted(owners.packages.values(), key=lambda package: package.name)
    if staged and packages is not None:
        for package in sources.packages:
            package.files = _as_shipped(package, staged, searches=not include)
    named = [p for p in sources.packages if p.name.replace(".", "_").lower() == name]
    if len(homes := named or sources.packages) == 1:
        homes[0].files += outside
    else:
        sources.homeless = outside
    _add_import_roots(sources, outside)
    if staged:
        sources.import_roots = [*(f for f in sources.import_roots if f != staged), staged]
    return sources


def _as_shipped(package: Package, staged: Path, searches: bool) -> list[Path]:
    """A package's files without the modules that its wheel leaves out, and with those it adds."""
    folder, shipped = package.output.parent, (staged / package.installed_output).parent
    files = [
        path
        for path in package.files
        if path.suffix != ".py" or (shipped / path.relative_to(folder)).exists()
    ]
    if searches and files and package.output.name == FOLDER:
        modules = sorted(shipped.rglob("*.py"))
        files += [path for path in modules if not (folder / path.relative_to(shipped)).exists()]
    return files


def loose(files: Sequence[Path], output: Path) -> Sources:
    """The sources of `gpubuild compile`."""
    for path in files:
        if not path.is_file():
            problem = "is a folder; name the files in it" if path.is_dir() else "does not exist"
            raise ConfigError(f"{path} {problem}")
    sources = Sources([Package("", output, Path(), sorted(set(files)))])
    _add_import_roots(sources, files)
    return sources


def python_files(root: Path) -> tuple[list[Path], Sources]:
    """All of a project's Python files, in packages or not, and the folders around them."""
    files, places = [*root.glob("[!.#]*.py")], Sources(folders={root})
    for folder in root.glob("*/"):
        is_environment = any((folder / name).exists() for name in ("pyvenv.cfg", "conda-meta"))
        if is_environment or folder.name in ("build", "dist") or digests.is_ignored(folder.name):
            continue
        searched = Sources()
        found = [path for path in _walk(folder, searched, lambda _: True) if path.suffix == ".py"]
        files += found
        places.folders |= {folder, *(path.parent for path in found)}
        places.trees |= searched.trees if found else set()
    return files, places


def _add_import_roots(sources: Sources, files: Sequence[Path]) -> None:
    for path in files:
        if path.suffix == ".py":
            folder = next((f for f in path.parents if not _is_regular(f)), path.parent)
            if folder not in sources.import_roots:
                sources.import_roots.append(folder)


class _Owners:
    """Gives each file its package. Distributions share a namespace, so output goes below it."""

    def __init__(self, tops: Sequence[Top], project_name: str) -> None:
        self.tops = {top.path: top for top in tops}
        self.project_name = project_name
        self.packages: dict[str, Package] = {}
        self.by_folder: dict[Path, Package | None] = {}

    def of(self, path: Path) -> Package | None:
        if top := self.tops.get(path):
            *parents, module = top.name.split(".")
            if parents:
                return self.package(".".join(parents), path.parent, top)
            output = module + FOLDER
            fresh = Package(module, path.with_name(output), Path(output))
            return self.packages.setdefault(module, fresh)
        if path.parent not in self.by_folder:
            self.by_folder[path.parent] = self.of_folder(path.parent)
        return self.by_folder[path.parent]

    def of_folder(self, folder: Path) -> Package | None:
        top = next((self.tops[f] for f in (folder, *folder.parents) if f in self.tops), None)
        if top is None:
            return None
        name, place = top.name, top.path
        inner = iter(folder.relative_to(top.path).parts)
        while not _is_regular(place) and name.replace(".", "_").lower() != self.project_name:
            if (part := next(inner, None)) is None:
                return self.package(top.name, top.path, top)
            name, place = f"{name}.{part}", place / part
        return self.package(name, place, top)

    def package(self, name: str, folder: Path, top: Top) -> Package:
        installed = Path(*name.split("."), FOLDER)
        fresh = Package(name, folder / FOLDER, installed, is_renamed=top.import_root is None)
        return self.packages.setdefault(name, fresh)


def _is_regular(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")


def _shipped(top: Top) -> Callable[[Path], bool]:
    def wanted(folder: Path) -> bool:
        # A folder that is no package, such as one of C# files, goes with the package that it is in.
        name = ".".join([top.name, *folder.relative_to(top.path).parts])
        return top.ships(name) or not _is_regular(folder)

    return wanted


def _from(root: Path, path: Path) -> str:
    return os.path.relpath(path, root).replace(os.sep, "/")


def _walk(start: Path, sources: Sources, wanted: Callable[[Path], bool]) -> Iterator[Path]:
    """The files at or under `start`. Links are followed, but no folder is entered twice."""
    if not start.is_dir():
        sources.folders.add(start.parent)
        if start.is_file():
            yield start
        return
    pending, links, entered = [start], list[Path](), set()
    real_start = start.resolve()
    # Links come last, so that a folder with two names is known by its own.
    while pending or links:
        folder = pending.pop() if pending else links.pop(0)
        try:
            status = folder.stat()
            with os.scandir(folder) as scan:
                children = sorted(scan, key=lambda child: child.name)
        except OSError:
            continue
        names = {child.name for child in children}
        is_by_product = folder.name in ("bin", "obj") and "__init__.py" not in names
        if (status.st_dev, status.st_ino) in entered or (
            folder != start
            and (is_by_product or not names.isdisjoint(("pyvenv.cfg", "conda-meta")))
        ):
            continue
        entered.add((status.st_dev, status.st_ino))
        sources.folders.add(folder)
        if folder == start or folder.is_symlink():
            sources.trees.add(folder)
        if FOLDER in names:
            sources.old_outputs.add(folder / FOLDER)
        for child in children:
            if digests.is_ignored(child.name):
                continue
            path = folder / child.name
            if os.path.isdir(path) if child.is_symlink() else child.is_dir():
                if not wanted(path):
                    continue
                if not child.is_symlink():
                    pending.append(path)
                elif not real_start.is_relative_to(path.resolve()):
                    links.append(path)
            elif os.path.isfile(path) if child.is_symlink() else child.is_file():
                yield path
