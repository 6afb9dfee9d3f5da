"""What every layer uses: errors, files, keys and the base class of fitted parts."""
