"""The command `darts-tdg`."""
