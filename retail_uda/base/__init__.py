"""What every layer shares: settings, photos, data sets, metrics and stored formats. No torch."""
