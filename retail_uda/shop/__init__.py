"""What a shop keeps apart from any model: its range, its product table and its photos. No torch."""
