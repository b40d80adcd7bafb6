"""The command's subcommands, flags and help."""

from __future__ import annotations

import argparse
import textwrap
from pathlib import Path
from typing import NoReturn


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        from importlib import metadata

        print(f"gpubuild {metadata.version('gpubuild')}")
        parser.exit()


def parser() -> argparse.ArgumentParser:
    """The parser. Its result's `run` names the subcommand's module and function."""
    whole = argparse.ArgumentParser(
        prog="gpubuild",
        description="Compile GPU kernels written in Python or C# into artifacts for a wheel.",
        epilog=_examples("init blur", "watch blur --run pytest", "inspect blur")
        + "\n\nexit status: 0, 1 for errors in the sources, 2 for a wrong call or configuration",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    whole.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    commands = whole.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, module: str, summary: str, *examples: str) -> argparse.ArgumentParser:
        found = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=_examples(*(f"{name} {example}".strip() for example in examples)),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        found.set_defaults(run=(module, f"run_{name}"))
        return found

    build = command("build", "building", "build a project's artifacts in place", "", "blur --json")
    _add_directory(build)
    _add_json(build, "print the result as one line of JSON")

    watch = command(
        "watch", "watching", "build, then rebuild on every change", "", "--run 'pytest -x'"
    )
    _add_directory(watch)
    _add_json(watch, "print each build's result as one line of JSON")
    watch.add_argument(
        "--run",
        dest="then",
        metavar="CMD",
        help="a shell command to start again after each good build, or save of a Python file",
    )
    watch.add_argument("--poll", action="store_true", help="poll, for mounts that send no events")

    compile_ = command(
        "compile",
        "building",
        "build loose files into a folder for gb.load",
        "Filters.dll -o kernels",
        "scan.cu -o kernels --backend nvvm --kernel 'scan*'",
    )
    compile_.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a source file")
    compile_.add_argument(
        "-o", "--output", required=True, type=Path, metavar="OUT", help="the output folder"
    )
    compile_.add_argument(
        "--backend",
        action="append",
        default=[],
        metavar="NAME",
        help="a backend to use in place of the configured ones; repeatable",
    )
    compile_.add_argument(
        "--kernel",
        action="append",
        default=[],
        metavar="GLOB",
        help="the kernels to build, for frontends with a `kernels` option; repeatable",
    )
    for flag, option, value, text in (
        ("--exclude", "exclude", "GLOB", "kernels to leave out"),
        ("-I", "include_dirs", "DIR", "a folder to search for headers"),
        ("-D", "defines", "NAME[=VALUE]", "a macro to define"),
    ):
        text += "; repeatable"
        compile_.add_argument(
            flag, dest=option, action="append", default=[], metavar=value, help=text
        )
    for flag, value, parse, text in (
        ("--project", "DIR", Path, "where settings are looked for, and what paths are shown from"),
        ("--references", "FILE", Path, "lists the assemblies that kernels may call, one a line"),
        ("--platform", "NAME", str, "the system that the CPU code is for"),
    ):
        compile_.add_argument(flag, type=parse, metavar=value, help=text)
    style = compile_.add_mutually_exclusive_group()
    style.add_argument("--json", action="store_true", help="print the result as one line of JSON")
    style.add_argument("--msbuild", action="store_true", help="print diagnostics as MSBuild's")

    # `main` hands it all its arguments, which are nvcc's.
    commands.add_parser("cc", help="compile and link CUDA programs, in place of nvcc")

    inspect = command(
        "inspect",
        "inspecting",
        "show kernels' signatures, registers, shared memory and spills",
        "",
        "dist/blur-1.0-py3-none-any.whl",
        ". saxpy --show ptx",
    )
    inspect.add_argument(
        "target",
        nargs="?",
        metavar="TARGET",
        help="a project, a wheel, an output folder or a package's name (default: this project)",
    )
    inspect.add_argument(
        "kernel", nargs="?", metavar="KERNEL", help="a full name, its ending after a dot, or a glob"
    )
    inspect.add_argument(
        "--show", metavar="FORM", help="print a form of the code: ir, llvm, ptx or a plugin's own"
    )
    inspect.add_argument(
        "--after", metavar="PASS", help="print the IR after a pass: its name, or a glob such as '*'"
    )
    inspect.add_argument("--backend", metavar="NAME", help="only this backend's code")
    _add_json(inspect, "print JSON")

    tune = command(
        "tune",
        "tuning",
        "time other ways to compile the kernels on this GPU, and keep the best",
        "--run 'python benchmark.py'",
        "blur --run pytest --kernel 'blur*'",
    )
    _add_directory(tune)
    tune.add_argument(
        "--run",
        dest="then",
        required=True,
        metavar="CMD",
        help="a shell command that launches the kernels at the sizes that matter",
    )
    tune.add_argument(
        "--kernel",
        action="append",
        default=[],
        metavar="GLOB",
        help="the kernels to tune, by name, ending or glob (default: all); repeatable",
    )

    command("plugins", "machine", "list the installed plugins and their options", "")
    command("doctor", "machine", "check the devices and the toolchains", "")

    init = command(
        "init",
        "starting",
        "start a new project, or add gpubuild to an existing one",
        "blur",
        "blur --csharp",
        "blur --dotnet",
        "",
        "my-language --plugin frontend",
    )
    text = "the project's folder (default: the current one)"
    init.add_argument("directory", nargs="?", default=".", type=Path, metavar="DIR", help=text)
    kind = init.add_mutually_exclusive_group()
    kind.add_argument("--csharp", action="store_true", help="for kernels in C#, not Python")
    kind.add_argument("--dotnet", action="store_true", help="start a .NET console program")
    kind.add_argument(
        "--plugin", choices=("frontend", "backend"), help="start a plugin, with tests"
    )
    text = "with --dotnet, a folder that has the GpuBuild package (default: make one in DIR)"
    init.add_argument("--feed", type=Path, metavar="FEED", help=text)

    clean = command("clean", "building", "remove a project's artifacts", "", "--cache")
    _add_directory(clean)
    clean.add_argument("--cache", action="store_true", help="empty the build cache too")
    return whole


def _add_directory(command: argparse.ArgumentParser) -> None:
    text = "the project's folder, or one inside it (default: the current one)"
    command.add_argument("directory", nargs="?", type=Path, metavar="DIR", help=text)


def _add_json(command: argparse.ArgumentParser, text: str) -> None:
    command.add_argument("--json", action="store_true", help=text)


def _examples(*calls: str) -> str:
    return "examples:\n" + textwrap.indent("\n".join(f"gpubuild {call}" for call in calls), "  ")
