"""Calls the backend as the host does."""

from dataclasses import replace
from pathlib import Path

from gpubuild.plugin import Context
from gpubuild.transforms import simplify
from gpubuild.transforms.check_elimination import hoist_checks, remove_checks
from gpubuild_nvvm import NvvmBackend
from gpubuild_python import gpubuild_frontends

BACKEND = NvvmBackend()


def context(draft=False, **options):
    defaults = {option.name: option.default for option in BACKEND.options}
    return Context(Path.cwd(), defaults | options, Path("unused"), draft=draft)


def usual(kernel):
    """The version of some IR that launches run if they meet the guard on its checks."""
    general = remove_checks(kernel)
    return (hoist_checks(general) or [general])[0]


def translate(kernel, exact=False, checked=False):
    """A Python kernel's IR."""
    [frontend] = gpubuild_frontends()
    options = {option.name: option.default for option in frontend.options}
    settings = Context(Path.cwd(), options, Path("unused"), checked=checked)
    translation = frontend.translate_object(kernel, settings)
    [translated] = translation.kernels
    return simplify(replace(translated, exact=exact or translated.exact, origin={}))
