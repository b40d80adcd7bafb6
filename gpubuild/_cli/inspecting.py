"""`gpubuild inspect`."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gpubuild._host.errors import ConfigError, suggestion
from gpubuild_runtime import ArtifactError
from gpubuild_runtime._format.manifest import KernelEntry, Overload
from gpubuild_runtime._loading.bundle import Bundle

from .forms import EACH_PASS, Form, after_passes, artifact_forms
from .locating import project_root
from .targets import built_folders, chosen

_FIGURES = ("registers", "shared_bytes", "spills")


def run_inspect(options: Namespace) -> int:
    try:
        return _inspect(options)
    except ArtifactError as error:
        print(f"gpubuild: error: {error}", file=sys.stderr)
        return 1


def _inspect(options: Namespace) -> int:
    target, pattern = options.target, options.kernel
    if options.after:
        if options.show not in (None, "ir"):
            raise ConfigError(f"--after shows the IR, so it does not go with --show {options.show}")
        options.show = "ir"
    folders = built_folders(target) if target else None
    if folders is None:
        if target and not Path(target).exists():
            if pattern or not _may_be_kernel(target):
                raise ConfigError(f"{target} is no project, wheel, output folder or built package")
            target, pattern = None, target
        return _inspect_project(project_root(target and Path(target)), pattern, options)
    kernels = {name: folder for folder in folders for name in folder.kernels}
    bundles = [kernels[name].bundle(name) for name in chosen(pattern, kernels)]
    _check_backend(options.backend, bundles)
    forms = artifact_forms(bundles, options.show, options.backend) if options.show else []
    if options.show and not forms:
        if folders[0].project is not None:
            return _inspect_project(folders[0].project, pattern, options)
        raise ConfigError(
            f"{target} holds no {options.show!r} code. Forms such as 'ir' and 'llvm' are made from "
            "the sources, so inspect the project for those."
        )
    _print(bundles, forms, options)
    return 0


def _may_be_kernel(word: str) -> bool:
    try:
        project_root(None)
    except ConfigError:
        return False
    return "/" not in word and not word.endswith(".whl")


def _inspect_project(root: Path, pattern: str | None, options: Namespace) -> int:
    """Show the sources as they are now, fully compiled, whatever the output folder holds."""
    from gpubuild._host import diagnostics
    from gpubuild._host.build import project

    from .forms import intermediate_forms
    from .reporting import ProgressBar, uses_colour

    with project.closing(project.begin(root, progress=ProgressBar())) as work:
        work.claim()
        work.translate()
        everything = {name: None for found in work.kernels.values() for name in found}
        names = chosen(pattern, everything) if work.ok else []
        for package, found in work.kernels.items():
            work.kernels[package] = {name: found[name] for name in names if name in found}
        bundles = [
            Bundle(entry, lambda file, code=output.code: code[file.file])  # type: ignore[misc]
            for output in work.lower(in_place=True).values()
            for entry in output.kernels
        ]
        forms: list[Form] = []
        if work.ok:
            _check_backend(options.backend, bundles)
            if options.after:
                forms = intermediate_forms(work, EACH_PASS, options.backend)
                forms = after_passes(forms, options.after)
            elif options.show:
                forms = artifact_forms(bundles, options.show, options.backend)
                forms = forms or intermediate_forms(work, options.show, options.backend)
    if work.reported:
        print(diagnostics.render(work.reported, root, uses_colour()), file=sys.stderr)
    if not work.ok:
        return 1
    if options.show and names and not forms:
        raise ConfigError(f"no backend has a form named {options.show!r}; try ir, llvm or ptx")
    _print(bundles, forms, options)
    return 0


def _check_backend(name: str | None, bundles: Sequence[Bundle]) -> None:
    known = {
        b for bundle in bundles for v in bundle.entry.overloads for b in (*v.backends, *v.omitted)
    }
    if name and name not in known:
        raise ConfigError(f"there is no code for the backend {name!r}. {suggestion(name, known)}")


def _print(bundles: Sequence[Bundle], forms: Sequence[Form], options: Namespace) -> None:
    kernels = [_describe(bundle.entry, options.backend) for bundle in bundles]
    if options.json:
        found = {"forms": [vars(form) for form in forms]} if options.show else {"kernels": kernels}
        print(json.dumps(found, indent=2))
    elif options.show:
        for form in forms:
            if len(forms) > 1:
                print(f"==> {' '.join(filter(None, (form.kernel, form.backend, form.target)))} <==")
            print(form.text.rstrip("\n"))
    else:
        print("\n\n".join("\n".join(_lines(kernel)) for kernel in kernels) or "No kernels")


def _describe(entry: KernelEntry, backend: str | None) -> dict[str, Any]:
    return {
        "name": entry.name,
        "frontend": entry.frontend,
        "place": entry.place,
        "doc": entry.doc,
        "variants": [
            {
                "signature": f"{entry.name}({', '.join(map(str, overload.parameters))})",
                "parameters": [parameter.to_json() for parameter in overload.parameters],
                **({"constants": dict(overload.constants)} if overload.constants else {}),
                "code": list(_code(overload, backend)),
                "omitted": dict(overload.omitted),
                "checks": (kept := _checks(overload)),
                "hoisted_checks": [
                    check for check in _checks(overload.fallback or overload) if check not in kept
                ],
            }
            for overload in entry.overloads
        ],
    }


def _checks(overload: Overload) -> list[dict[str, str]]:
    """Those that its code makes, by line."""
    messages = (message for stage in overload.stages for message in stage.messages)
    found = {(m.places[0].split(" in ")[0], m.template) for m in messages if m.is_error}

    def order(check: tuple[str, str]) -> tuple[object, ...]:
        path, _, line = check[0].rpartition(":")
        return path, len(line), line, check[1]

    return [{"place": place, "message": text} for place, text in sorted(found, key=order)]


def _code(overload: Overload, wanted: str | None) -> Iterator[dict[str, Any]]:
    for backend in dict.fromkeys(name for stage in overload.stages for name in stage.code):
        stages = [s for s in overload.stages if backend in s.code and wanted in (None, backend)]
        for number, stage in enumerate(stages):
            for file in stage.code[backend]:
                yield {
                    "backend": backend,
                    "stage": number if backend in overload.plans else None,
                    "format": file.format,
                    "target": file.target,
                    "file": file.file,
                    "block": stage.block,
                    "version": file.details.get("description"),
                    "registers": file.details.get("registers"),
                    "shared_bytes": file.details.get("shared_bytes", stage.shared_bytes),
                    "spills": file.details.get("spills"),
                    "tuned": file.details.get("tuned", {}).get("choice"),
                    "versions": [
                        {key: version.get(key) for key in ("description", *_FIGURES)}
                        for version in file.details.get("variants", ())
                    ],
                }


def _lines(kernel: Mapping[str, Any]) -> Iterator[str]:
    for overload in kernel["variants"]:
        yield overload["signature"]
        written = [p["name"] for p in overload["parameters"] if p["written"]]
        writes = f"; writes {', '.join(written)}" if written else ""
        yield f"  {kernel['place']} ({kernel['frontend']}){writes}"
        if constants := overload.get("constants"):
            yield f"  for {', '.join(f'{name}={value}' for name, value in constants.items())}"
        yield from _table(overload["code"])
        for file in (file for file in overload["code"] if file["tuned"] is not None):
            choice = ", ".join(f"{key} = {json.dumps(v)}" for key, v in file["tuned"].items())
            yield f"  tuned for {file['target']}: {choice}"
        if hoisted := overload["hoisted_checks"]:
            places = ", ".join(dict.fromkeys(check["place"] for check in hoisted))
            yield f"  checked once, at launch: {places}"
        for check in overload["checks"]:
            yield f"  checked as it runs: {check['place']}: {check['message'].split(': ')[0]}"
        for backend, reason in overload["omitted"].items():
            yield f"  left out for {backend}: {reason}"


def _table(code: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """A row for each artifact, and for each faster version in it, which a note describes."""
    notes: dict[str, int] = {}
    found: list[Mapping[str, Any]] = []
    for file in code:
        found.append(file)
        for version in file["versions"]:
            number = notes.setdefault(version["description"], len(notes) + 1)
            if any(version[key] is not None for key in _FIGURES):
                found.append({**file, **version, "version": f"[{number}]"})
    keys = ["backend", "stage", "format", "target", "version", *_FIGURES]
    keys = [key for key in keys if any(row.get(key) is not None for row in found)]
    rows = [[key.replace("_", " ") for key in keys]]
    rows += [["-" if row.get(key) is None else str(row[key]) for key in keys] for row in found]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if keys else ():
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
    for description, number in notes.items():
        yield f"  [{number}] {description}"
