"""Training: one loop, in which a method is a list of terms and an update rule."""
