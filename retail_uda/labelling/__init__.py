"""Who says what a store crop is."""
