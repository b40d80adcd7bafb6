"""One kernel's way through libNVVM and ptxas."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from gpubuild import ir
from gpubuild.plugin import Artifact, Choice, SourceError

from ._choices import recipes_of
from ._codegen.emit import emit_module
from ._optimise.cost_model import recipes
from ._optimise.multiversioning import Version, general_version, prepared, special_versions
from ._toolchain import ptx as _ptx
from ._toolchain.architectures import PTX_VERSIONS, able_to_run, needed_architecture
from ._toolchain.conversions import with_conversions
from ._toolchain.tools import Toolchain, ToolFailure


@dataclass(frozen=True)
class Compilation:
    """All versions of a kernel go into one module, so ptxas runs once for each architecture."""

    kernel: ir.Kernel
    symbol: str
    toolchain: Toolchain
    optimise: bool
    with_specialisations: bool
    choice: Choice | None = None
    """What was measured to be best. Without it the cost model chooses."""
    may_be_slow: bool = False

    def _versions(self) -> list[Version]:
        kernel = prepared(self.kernel, with_ranges=not self.may_be_slow)
        special = []
        if self.with_specialisations:
            chosen = recipes(kernel) if self.choice is None else recipes_of(self.choice)
            special = special_versions(kernel, self.symbol, chosen)
        return [general_version(kernel, self.symbol), *special]

    def llvm(self) -> str:
        """What libNVVM is given."""
        return emit_module([version.entry for version in self._versions()])[0]

    def artifacts(self, architectures: Sequence[str]) -> list[Artifact]:
        """The PTX, then the cubins."""
        versions = self._versions()
        needed = needed_architecture(self.kernel)
        target = needed or f"sm_{self.toolchain.lowest_architecture}"
        ptx, architectures = self._ptx(versions, target), able_to_run(needed, architectures)
        # With no cubin wanted, ptxas still checks that the text is valid at its declared version.
        checked = architectures or [target.replace("sm", "compute")]
        try:
            cubins = self.assemble(ptx, checked)
        except ToolFailure as failure:
            if not (version := _ptx.needed_version(str(failure))):
                raise
            cubins = self.assemble(ptx := _ptx.with_version(ptx, version), checked)
        return [
            Artifact(
                "ptx", target, ptx.encode("ascii"), self.symbol, details=_details(versions, {})
            ),
            *(
                Artifact("cubin", name, data, self.symbol, details=_details(versions, resources))
                for name, (data, resources) in cubins.items()
                if architectures
            ),
        ]

    def _ptx(self, versions: Sequence[Version], target: str) -> str:
        llvm, places = emit_module([version.entry for version in versions])
        options = [
            f"-arch={target.replace('sm', 'compute')}",
            f"-opt={3 if self.optimise else 0}",
            f"-fma={int(not self.kernel.exact)}",
            "-generate-line-info",
        ]
        ptx = _ptx.with_lines(_ptx.portable(self.toolchain.to_ptx(llvm, options)), places)
        return _ptx.with_version(ptx, max(_ptx.least_version(ptx), PTX_VERSIONS.get(target, "")))

    def assemble(
        self, ptx: str, architectures: Sequence[str]
    ) -> dict[str, tuple[bytes, dict[str, dict[str, int]]]]:
        """For each architecture, the cubin and the resources of each of its entry points."""
        options = ["-lineinfo", f"-O{3 if self.optimise else 0}"]

        def one(architecture: str) -> tuple[bytes, dict[str, dict[str, int]]]:
            text = with_conversions(ptx, architecture)
            try:
                cubin, report = self.toolchain.assemble(text, architecture, options)
            except ToolFailure as failure:
                if excess := re.search(r"uses too much (.*)", str(failure)):
                    message = f"the kernel needs more of a GPU's {excess[1].strip()}"
                    remedy = "make its arrays smaller; a block sum takes 264 bytes of shared memory"
                    raise SourceError(message, self.kernel.location, remedy) from None
                raise
            return cubin, _ptx.resources(report)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return dict(zip(architectures, pool.map(one, architectures), strict=True))


def _details(
    versions: Sequence[Version], resources: Mapping[str, Mapping[str, int]]
) -> dict[str, Any]:
    general, *special = versions
    details: dict[str, Any] = dict(resources.get(general.entry.symbol, {}))
    specialisations = [
        {**version.to_json(), **resources.get(version.entry.symbol, {})} for version in special
    ]
    # What a specialisation saves is less than what spilling registers to memory costs.
    kept = [
        specialisation
        for specialisation in specialisations
        if specialisation.get("spills", 0) <= details.get("spills", 0)
    ]
    return details | ({"variants": kept} if kept else {})
