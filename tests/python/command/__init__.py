"""The `sluice` command, as scripts and operators use it."""
