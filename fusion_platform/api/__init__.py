"""What users call from Python."""

import warnings

# In a notebook without ipywidgets, tqdm warns when a dependency imports it. Our progress bars need neither.
warnings.filterwarnings("ignore", "IProgress not found")
