"""How a call runs: its warnings, its progress bar and its threads."""
