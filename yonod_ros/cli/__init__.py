"""The `yonod` command: one module for each subcommand, with `add_arguments` and `run_command`.

Handlers import what they need when they run, so that --help does not wait for torch.
"""
