"""The runtimes, behind the interface in `base.py`. Each is imported only when it is selected."""
