"""What only the ranks of a job can show together: overlap, gaps and unequal batch counts."""

from loaderlens.rules.fetching.ranks.gap import rank_gap
from loaderlens.rules.fetching.ranks.imbalance import rank_imbalance
from loaderlens.rules.fetching.ranks.overlap import rank_overlap

RULES = (rank_overlap, rank_gap, rank_imbalance)
