"""From a lane's recordings and its scanner's log to a store folder."""
