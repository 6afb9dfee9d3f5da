"""What every layer uses: errors, files, keys and the base of all that is fitted."""
