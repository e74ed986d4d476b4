"""From a user's tables to `EventData`."""
