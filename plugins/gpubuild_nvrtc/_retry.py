"""Adds to a failed translation the kernels that it lacks, each as a recipe for NVRTC."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpubuild.ir import Location
from gpubuild.plugin import Context, Diagnostic, Precompiled, Translation

from ._cubins import FIRST_SPECIFIC
from ._dwarf import Entry, entries
from ._nvrtc import MISSING, NAMES_FILE, Message, Nvrtc
from ._ptx import Module
from ._signatures import Unsupported, is_constant, signature
from ._sources import Declaration, Sources

_BACKEND = "nvvm"
_MAX_ATTEMPTS = 12
_MAX_STATIC_SHARED = 48 * 1024
_FOR_NVIDIA_ALONE = re.compile(
    r"\b(?:asm|__asm__|wmma|cub|nvcuda|this_grid|this_cluster|__cluster_dims__|__pipeline_\w+)\b"
    r"|\bcuda(?:::|/)"
)


def retry(
    nvrtc: Nvrtc | None, paths: Sequence[Path], failed: Translation, context: Context
) -> Translation:
    folders = [context.root / name for name in context.other_options["cuda"]["include-dirs"]]
    every = [Sources(path, context, folders) for path in paths]
    headers = {name for sources in every for name in list(sources.files)[1:]}
    errors = [each for each in failed.diagnostics if each.severity == "error"]
    found: list[Precompiled | Diagnostic] = [d for d in failed.diagnostics if d not in errors]
    unanswered = dict.fromkeys(errors)
    for sources in (each for each in every if each.name not in headers):
        if not (own := [error for error in errors if _is_in(error, sources)]):
            continue
        is_for_nvidia = any(_FOR_NVIDIA_ALONE.search(each.code) for each in sources.declarations)
        if nvrtc and _BACKEND in context.other_options:
            made = list(_File(nvrtc, sources, failed, context).kernels())
            is_refused = any(isinstance(m, Diagnostic) and m.severity == "error" for m in made)
            # A plain mistake is an error to both compilers, and clang has said it better.
            if not made or (is_refused and not is_for_nvidia):
                continue
            found += made
        elif is_for_nvidia:
            step = f"add {_BACKEND!r} to `backends`" if nvrtc else MISSING
            hint = f"To compile such kernels with NVRTC, for NVIDIA GPUs alone, {step}."
            found += (replace(error, remedy=f"{hint} {error.remedy}".strip()) for error in own)
        else:
            continue
        for error in own:
            unanswered.pop(error, None)
    diagnostics = [*unanswered, *(each for each in found if isinstance(each, Diagnostic))]
    return replace(
        failed,
        diagnostics=tuple(dict.fromkeys(diagnostics)),
        inputs=tuple(dict.fromkeys([*failed.inputs, *(p for s in every for p in s.inputs)])),
        precompiled=tuple(_named_apart([k for k in found if isinstance(k, Precompiled)], failed)),
    )


def _is_in(error: Diagnostic, sources: Sources) -> bool:
    """Whether it is about a file. One in a header that several include is about them all."""
    chain = error.location.chain() if error.location else ()
    places = [*chain, *(place for place, _ in error.notes)]
    return any(place.path in sources.files for place in places)


def _named_apart(kernels: Sequence[Precompiled], failed: Translation) -> Iterator[Precompiled]:
    """Namesakes start with their file's path, or end in their types, as translated ones do."""
    unique = {(k.name, k.location, k.parameters): k for k in kernels}.values()
    for kernel in unique:
        places = [k.location for k in unique if k.name == kernel.name and k is not kernel]
        places += [k.location for k in failed.kernels if k.name == kernel.name]
        name = kernel.name
        if any(place.path != kernel.location.path for place in places):
            name = f"{'.'.join(Path(kernel.location.path).with_suffix('').parts)}.{name}"
        if any(place.path == kernel.location.path for place in places):
            listed = (p for p in kernel.parameters if not p.inside)
            name += f"({', '.join(str(p).partition(': ')[2] for p in listed)})"
        yield replace(kernel, name=name)


class _File:
    """One `.cu` file's way through NVRTC."""

    def __init__(
        self, nvrtc: Nvrtc, sources: Sources, failed: Translation, context: Context
    ) -> None:
        self._nvrtc, self._sources, self._context = nvrtc, sources, context
        self._translated, self._settings = failed.kernels, context.other_options["cuda"]
        names = context.other_options[_BACKEND]["architectures"] or ["sm_75"]
        self._architectures = sorted(int(re.sub(r"\D", "", name) or 0) for name in names)
        self._options = [
            *("-std=c++17", "-default-device", "-w", "-frandom-seed=0", "-D__GPUBUILD__"),
            *(f"-D{macro}" for macro in self._settings["defines"]),
            *["-DNDEBUG"] * (not context.debug),
            *["--fmad=false"] * self._settings["exact"],
        ]
        self._left_out = {
            each
            for each in sources.declarations
            if (each.is_host_code and re.search(r"<<\s*<|^\w+\s+main\s*\(", each.code))
            or (each.kernel and self._is_excluded(f"{each.scope}::{each.kernel}".lstrip(":")))
        }
        templates = {each.kernel: each for each in sources.declarations if each.is_template}
        asked = [re.sub(r"\.(?=[A-Za-z_])", "::", name) for name in self._settings["instantiate"]]
        self._asked = [name for name in asked if _stem(name) in templates]
        launched = [
            f"{templates[_stem(name)].scope}::{_stem(name)}<{name.partition('<')[2]}".lstrip(":")
            for name in sources.launched_templates()
            if _stem(name) in templates
        ]
        self._names = list(dict.fromkeys([*self._asked, *launched]))

    def _is_excluded(self, name: str) -> bool:
        globs = (glob.replace("::", ".") for glob in self._settings["exclude"])
        return any(fnmatch.fnmatchcase(name.replace("::", "."), glob) for glob in globs)

    def _is_translated(self, declaration: Declaration) -> bool:
        places = (kernel.location for kernel in self._translated)
        return any(p.path == declaration.file and p.line in declaration.lines for p in places)

    def kernels(self) -> Iterator[Precompiled | Diagnostic]:
        errors: list[Diagnostic] = []
        ptx = self._described(errors)
        yield from errors
        if errors:
            return
        module, described = Module(ptx), entries(ptx)
        named = {
            e.attributes.get("symbol") or e.attributes.get("name", ""): e
            for e in described
            if e.tag in ("function", "variable")
        }
        paths = dict(re.findall(r'^\s*\.file\s+(\d+) "(.*)"', ptx, re.MULTILINE))
        kernels = {}
        for symbol in module.kernels:
            about = named[symbol].attributes
            path = self._context.relative(paths[str(about["file"])])
            if path in self._sources.files:  # CUB's headers have a kernel of their own.
                kernels[symbol] = _full_name(symbol, about["name"]), Location(path, about["line"])
        wanted = [s for s, (name, place) in kernels.items() if self._is_wanted(name, place)]
        for symbol in wanted:
            name, place = kernels[symbol]
            others = {
                kernels[s][0]: (module.reached(s), s in wanted) for s in kernels if s != symbol
            }
            try:
                _refuse_shared_variables(module, symbol, named, others)
                yield self._precompiled(name, place, symbol, named[symbol], module)
            except Unsupported as error:
                yield Diagnostic("error", f"{name} needs NVRTC, and so cannot take {error}", place)
        stems = {_stem(name) for name, _ in kernels.values()}
        for each in self._sources.declarations:
            is_kernel = each.kernel and each.is_template and each not in self._left_out
            if is_kernel and each.kernel not in stems and not self._is_translated(each):
                message = f"the template {each.kernel} is not built: NVRTC sees no use of it"
                remedy = "Name it with its arguments in `instantiate`, in [tool.gpubuild.cuda]."
                yield Diagnostic("warning", message, Location(each.file, each.lines[0]), remedy)

    def _is_wanted(self, name: str, place: Location) -> bool:
        """Whether a kernel is neither excluded nor translated already."""
        here = [
            k.name
            for k in self._translated
            if (k.location.path, k.location.line) == (place.path, place.line)
        ]
        is_template = "<" in name and not any(_plain(name) in _plain(other) for other in here)
        return (is_template or not here) and not self._is_excluded(name)

    def _described(self, errors: list[Diagnostic]) -> str:
        """PTX with debugging information, after leaving out the host code that has errors."""
        early = [number for number in self._architectures if number <= FIRST_SPECIFIC]
        number = early[-1] if early else self._architectures[0]
        options = [
            *self._options,
            "-G",
            f"-arch=compute_{number}" + "a" * (number >= FIRST_SPECIFIC),
        ]
        for _ in range(_MAX_ATTEMPTS):
            files = self._sources.without(self._left_out.__contains__)
            output = self._nvrtc.compile(files, options, self._names)
            before = len(self._left_out), len(self._names)
            messages = [message for message in output.errors if not self._avoid(message)]
            if before == (len(self._left_out), len(self._names)):
                break
        errors += map(self._diagnostic, messages or output.errors)
        return output.ptx

    def _avoid(self, message: Message) -> bool:
        """Leave out what an error is in, if no kernel that is wanted can need it."""
        if found := re.search(r'name expression was: "(.*)"', message.text):
            # A launch's template arguments may be names that only its host function knows.
            count, failed = len(self._names), _plain(found[1])
            self._names = [n for n in self._names if n in self._asked or _plain(n) != failed]
            return len(self._names) < count
        needless = {
            each
            for place in message.places[:1]
            for each in self._sources.at(*place)
            if each.is_host_code
            or (each.kernel and not each.is_template and self._is_translated(each))
        } - self._left_out
        self._left_out |= needless
        return bool(needless)

    def _diagnostic(self, message: Message) -> Diagnostic:
        own = [place for place in message.places if place[0] in self._sources.files]
        place = Location(self._sources.name)
        if own:
            place = Location(*own[0], message.column * (own[0] == message.places[0]))
        elif message.places and message.places[0][0] == NAMES_FILE:
            place = Location("pyproject.toml")
        return Diagnostic("error", f"NVRTC: {message.text}", place)

    def _precompiled(
        self, name: str, place: Location, symbol: str, function: Entry, module: Module
    ) -> Precompiled:
        parameters, arguments = signature(function)
        shared = [each for each in module.variables(symbol).values() if each.space == "shared"]
        # Without the other kernels, whose instructions an architecture may lack.
        files = self._sources.without(
            lambda each: each in self._left_out or each.kernel not in (None, _stem(name))
        )
        own = [each for each in self._names if _stem(each) == _stem(name)]
        recipe = {
            "files": list(files.items()),
            "options": self._options,
            "names": [each for each in own if _plain(each) == _plain(name)] or own,
            "architectures": self._architectures,
            "symbol": symbol,
            "arguments": arguments,
        }
        return Precompiled(
            name,
            _BACKEND,
            parameters,
            place,
            recipe=recipe,
            shared_bytes=min(sum(v.size for v in shared if not v.is_extern), _MAX_STATIC_SHARED),
            dynamic_shared=any(each.is_extern for each in shared),
        )


def _refuse_shared_variables(
    module: Module, symbol: str, named: dict[str, Entry], others: dict[str, tuple[set[str], bool]]
) -> None:
    """Each kernel has a module to itself, so a write would not reach another kernel's copy.

    `others` has what each other kernel reaches, and whether NVRTC compiles it too.
    """
    for name, variable in module.variables(symbol).items():
        if variable.space == "shared" or name not in named or is_constant(named[name]):
            continue
        for other, (reached, is_alike) in others.items():
            if name in reached and not (is_alike and variable.space == "const"):
                own = named[name].attributes["name"]
                raise Unsupported(
                    f"the variable `{own}`, which {other} uses too: pass it as an array"
                )


def _stem(name: str) -> str:
    """A kernel's name without its scopes and its template arguments."""
    return re.split(r"::|\.", name.partition("<")[0].strip())[-1]


def _plain(name: str) -> str:
    """A name without what two compilers spell differently."""
    return re.sub(r"\s|(?<=\d)[uUlL]+\b", "", name).replace("::", ".")


def _full_name(symbol: str, own: str) -> str:
    """With dots between the namespaces, which only the symbol has, and a space after each comma."""
    scopes, rest = [], symbol.removeprefix("_ZN") if symbol.startswith("_ZN") else ""
    while found := re.match(r"L?(\d+)", rest):
        end = found.end() + int(found[1])
        scopes.append(rest[found.end() : end])
        rest = rest[end:]
    named = [scope for scope in scopes[:-1] if not scope.startswith(("_GLOBAL__N", "_INTERNAL"))]
    return ".".join([*named, re.sub(r",\s*", ", ", own).replace("::", ".")])
