"""Steps that build the pattern of a fusion, or with a flaw a near miss of it."""

from tenon_utils.graphs.recipes import elementwise, linear, moves, quantized, sequences
from tenon_utils.graphs.recipes.table import RECIPES

__all__ = ["RECIPES", "elementwise", "linear", "moves", "quantized", "sequences"]
