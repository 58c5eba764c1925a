"""The one forward model: the MU that reach each pixel through the leaves and jaws.

Leaves and jaws are opaque and sharp. An image is in the collimator's frame: rows ascend across
the leaves and columns along their travel, so a leaf is one row in every beam.
"""

from leafwise.fluence.model import ALONG_EDGES_MM, across_edges_mm, fluence, pair_fluence

__all__ = ["ALONG_EDGES_MM", "across_edges_mm", "fluence", "pair_fluence"]
