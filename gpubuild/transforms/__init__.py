"""Transformations from IR to IR, which passes and backends share. Plugins may import them."""

from .cleanup import simplify
from .narrow_floats import widen_narrow_floats
from .reports import lower_checks, lower_reports, number_reports

__all__ = ["lower_checks", "lower_reports", "number_reports", "simplify", "widen_narrow_floats"]
