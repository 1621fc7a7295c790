"""The monthly routine on a table, with the recommended model: what the command line calls."""
