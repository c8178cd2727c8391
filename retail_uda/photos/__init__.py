"""Photos: reading them, finding them in folders, caching them, and making more by rule. No torch."""
