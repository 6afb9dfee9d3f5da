"""External cohorts: who is in each, how its features meet the study's, and how the final model scores it."""
