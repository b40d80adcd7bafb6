"""Fuzzes a reader with coverage guidance. It needs atheris, and takes libFuzzer's options.

PYTHONPATH=tests python -m fuzz.guided assembly|pdb -max_total_time=60
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gpubuild_msil._metadata"]):
    from fuzz import assemblies

if __name__ == "__main__":
    suffix, reader = {
        "assembly": (".dll", assemblies.read_assembly),
        "pdb": (".pdb", assemblies.read_pdb),
    }[sys.argv.pop(1)]
    with tempfile.TemporaryDirectory() as corpus:
        Path(corpus, "seed").write_bytes(assemblies.seed()[0][suffix])
        atheris.Setup([*sys.argv, "-timeout=5", "-rss_limit_mb=1000", corpus], reader)
        atheris.Fuzz()
