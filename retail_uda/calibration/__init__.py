"""From a trained network to thresholds that say when to ring up."""
