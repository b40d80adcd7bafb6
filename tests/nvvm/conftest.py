"""Makes the special versions of kernels run, which small launches and first launches never do."""

from dataclasses import replace

import pytest

from gpubuild.testing import from_ir
from gpubuild_nvvm import NvvmBackend, _planning, _trials
from gpubuild_runtime._drivers import cuda_guards


@pytest.fixture(scope="session")
def separate_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("variants")


@pytest.fixture
def with_trials(monkeypatch):
    monkeypatch.setattr(_trials, "ENABLED", True)


@pytest.fixture
def with_variants(monkeypatch, separate_cache, with_trials):
    """A first launch compiles the special versions too, and every grid counts as large."""
    compile_ = NvvmBackend.compile

    def compile_whole(self, kernel, context):
        options = {**context.options, "architectures": ()}
        return compile_(self, kernel, replace(context, options=options, draft=False))

    monkeypatch.setenv("GPUBUILD_CACHE", str(separate_cache))
    monkeypatch.setattr(NvvmBackend, "compile", compile_whole)
    monkeypatch.setattr(_planning, "_THREADS_PER_UNIT", 0)
    monkeypatch.setattr(cuda_guards, "_WHOLE_PER_LEFTOVER", 0)


@pytest.fixture
def each_version(with_variants):
    """Gives, by description, kernels that each have at most one special version of some IR."""

    def versions(kernel):
        bundle = from_ir(kernel)._resolve("nvvm")
        [variant] = bundle.entry.variants
        [stage] = variant.stages
        [code] = stage.code["nvvm"]
        special = {each["description"]: [each] for each in code.details.get("variants", ())}
        found = {}
        for description, kept in ({"general": []} | special).items():
            only = replace(stage, code={"nvvm": (replace(code, details={"variants": kept}),)})
            entry = replace(bundle.entry, variants=(replace(variant, stages=(only,)),))
            found[description] = launchable = from_ir(kernel)
            launchable._resolve = lambda _, entry=entry: replace(bundle, entry=entry)
        return found

    return versions
