"""The models, what they may offer (`protocol.py`), and the wrappers round them. The only user of statsmodels."""
