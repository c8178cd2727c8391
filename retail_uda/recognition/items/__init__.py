"""From the whole frames of a fixed camera to items: find them, follow them, and answer once for each."""
