"""The time to an event, which some patients had not reached when they were last seen."""
