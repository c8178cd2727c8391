"""Pictures and figures of what a run has learnt."""

from retail_uda.analysis.analyst import analyze

__all__ = ["analyze"]
