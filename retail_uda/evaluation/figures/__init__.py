"""Pictures and figures of what a run has learnt."""
