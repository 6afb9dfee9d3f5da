"""`fusion view`: a local web app on what runs have published."""
