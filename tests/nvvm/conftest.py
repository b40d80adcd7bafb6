"""Fixtures for running the special versions of kernels."""

import pytest

from nvvm import versions


@pytest.fixture(scope="session")
def separate_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("variants")


@pytest.fixture
def with_variants(monkeypatch, separate_cache):
    monkeypatch.setenv("GPUBUILD_CACHE", str(separate_cache))
    versions.force(monkeypatch)


@pytest.fixture
def each_version(with_variants):
    return versions.each_version
