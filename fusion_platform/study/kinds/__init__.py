"""Each kind of modality is registered by its section of the study file: a `SourceSpec` with a `kind`."""
