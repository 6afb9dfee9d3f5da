"""Tables and MAFs, to each sample's label."""
