"""Analyses of the kernel IR, which passes and backends share. Plugins may import them."""

from gpubuild.ir import Uniformity, Variation, analyse_uniformity

from .barriers import divergent_barriers

__all__ = ["Uniformity", "Variation", "analyse_uniformity", "divergent_barriers"]
