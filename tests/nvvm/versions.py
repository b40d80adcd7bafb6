"""Makes the special versions of kernels run, which small launches never do."""

import collections
import re
from dataclasses import replace

from gpubuild.testing import from_ir
from gpubuild_nvvm import _compilation
from gpubuild_nvvm._optimise import cost_model, multiversioning
from gpubuild_nvvm._optimise.multiversioning import Recipe
from gpubuild_runtime._drivers.cuda import _executable
from gpubuild_runtime._format.guards import Geometry, Guard


def suits(version, grid, block):
    """Whether a launch of this shape may use a version, on a GPU that it fills."""
    geometry = Geometry((*grid, 1, 1)[:3], (*block, 1, 1)[:3], 0, 0)
    return Guard(version.to_json()["guard"], {}).allows_shape(geometry)


def force(monkeypatch):
    """Every grid counts as large."""
    monkeypatch.setattr(cost_model, "_THREADS_PER_UNIT", 0)
    monkeypatch.setattr(multiversioning, "_WHOLE_PER_LEFTOVER", 0)


def merge_wherever_legal(monkeypatch):
    """Tuning may choose what the cost model would not."""

    def recipes(kernel):
        if not cost_model.has_specialisations(kernel):
            return []
        chosen = cost_model.recipes(kernel)
        others = {(2, 2), (4, 1)} - {recipe.merged for recipe in chosen}
        return [*chosen, *(Recipe(f) for f in sorted(others) if cost_model.can_merge(kernel, f))]

    monkeypatch.setattr(_compilation, "recipes", recipes)


def count_launches(monkeypatch):
    """A counter of the gains of the special versions that really run, as their guards allow."""
    counts, make = collections.Counter(), _executable.CudaExecutable._launcher

    def counting(self, function, *shape):
        launch, variants = make(self, function, *shape), self._program.code[0].details
        for variant in variants.get("variants", ()):
            if self._functions.get(variant["symbol"]) is function:
                gains = re.sub(r"\d by \d ", "", variant["description"]).split(";")[0].split(", ")
                return lambda *values: (counts.update(["in all", *gains]), launch(*values))[1]
        return launch

    monkeypatch.setattr(_executable.CudaExecutable, "_launcher", counting)
    return counts


def each_version(kernel):
    """By description, kernels that each have at most one special version of some IR."""
    bundle = from_ir(kernel)._resolve("nvvm")
    [variant] = bundle.entry.overloads
    [stage] = variant.stages
    [code] = stage.code["nvvm"]
    special = {each["description"]: [each] for each in code.details.get("variants", ())}
    found = {}
    for description, kept in ({"general": []} | special).items():
        only = replace(stage, code={"nvvm": (replace(code, details={"variants": kept}),)})
        entry = replace(bundle.entry, overloads=(replace(variant, stages=(only,)),))
        found[description] = launchable = from_ir(kernel)
        launchable._resolve = lambda _, entry=entry: replace(bundle, entry=entry)
    return found
