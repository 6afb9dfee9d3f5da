"""Who is in a study, with which data, and in which fold."""
