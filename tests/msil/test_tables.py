"""A static table that the host's code may write is refused, and one that it only reads is not."""

import re

import pytest

from msil import dotnet


@pytest.mark.parametrize("configuration", dotnet.DEBUG_IF_LONG)
def test_only_tables_that_are_written_are_refused(configuration):
    dll = dotnet.assembly("Tables", ["Tables.cs"], configuration)
    translation = dotnet.translate(dll, kernels=("Run",))
    written, read = (
        re.findall(r"static class (\w+) .*", part)
        for part in (dotnet.SOURCES / "Tables.cs").read_text().split("\nnamespace ")[1:]
    )
    assert [kernel.name.split(".")[1] for kernel in translation.kernels] == read
    assert len(translation.diagnostics) == len(written)
    assert all("may write" in each.message for each in translation.diagnostics)
    assert translation.diagnostics[0].message.startswith(
        "`AtStart.Host` may write `AtStart.T` at sources/Tables.cs:25"
    )
