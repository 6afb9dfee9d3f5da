"""What a study predicts. A module here that defines an `Outcome` is found by its name."""
