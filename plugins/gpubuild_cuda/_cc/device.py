"""Compiles one `.cu` file: its kernels into an image, and then its host code, which holds that."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from .._clang.compiling import Job
from .._program import MANAGED
from .flags import Flags
from .host import clang_for_programs
from .images import context_for, finished_image, relocatable_image
from .reporting import report


def compile_cuda(flags: Flags, source: str, output: str, scratch: Path) -> None:
    context = context_for(flags, scratch)
    # The headers need C++14. C++17 adds names, such as `std::size`, that older programs use.
    year = flags.standard.partition("++")[2] or "17"
    standard = [f"-std=gnu++{'14' if year in ('98', '03', '0x', '11') else year}"]
    path = Path(os.path.abspath(source))
    job = Job(clang_for_programs(flags), path, context, scratch, (), standard + flags.preprocessor)
    compiled = job.run()
    report(() if compiled.text else compiled.errors)
    # clang would link OpenMP's loops with a library of its own.
    command = [
        *job.host_command(),
        *(f for f in flags.host if not f.startswith(("-fopenmp", "-W"))),
    ]
    if flags.action != "preprocess":
        command += ["-D__GB_HAS_MANAGED"] * (MANAGED in compiled.text)
        image = scratch / "image"
        if flags.relocatable:
            image.write_bytes(relocatable_image(flags, compiled))
        else:
            image.write_bytes(finished_image(flags, compiled, scratch))
        command += "-c", "-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(image)
    if flags.action == "cuda":  # A file that the host's compiler turns into the same object.
        command += "-S", "-g0", "-fno-integrated-as", "-o", "-"
        assembly = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        Path(output).write_bytes(b'asm(R"gpubuild(\n' + assembly + b')gpubuild");\n')
    else:
        subprocess.run([*command, "-o", output], check=True)
