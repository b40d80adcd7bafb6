"""Asks for gpubuild by URL, since it is not on PyPI and a requirement cannot be a relative path."""

import json
import os
import re
from importlib import metadata
from pathlib import Path

from setuptools import setup

HERE = Path(__file__).resolve().parent


def gpubuild_url() -> str:
    if given := os.environ.get("GPUBUILD_FROM"):
        return given if "://" in given else Path(given).resolve().as_uri()
    if (HERE.parent / "runtime" / "gpubuild_runtime").is_dir():
        return HERE.parent.as_uri()
    if (HERE / "PKG-INFO").exists():  # An sdist remembers.
        return str(
            re.findall(r"Dist: gpubuild ?@ (\S+)", (HERE / "PKG-INFO").read_text("utf-8"))[0]
        )
    for installed in metadata.distributions(name="gpubuild"):  # Without build isolation.
        if origin := json.loads(installed.read_text("direct_url.json") or "{}"):
            vcs = origin.get("vcs_info")
            return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else str(origin["url"])
    raise SystemExit(
        "error: set GPUBUILD_FROM to the full path or git URL of gpubuild or its wheel"
    )


url = gpubuild_url()
setup(
    setup_requires=[f"gpubuild[csharp] @ {url}"],
    install_requires=[f"gpubuild @ {url}", "numpy"],
    extras_require={"dev": [f"gpubuild[csharp] @ {url}", "pytest"]},
)
