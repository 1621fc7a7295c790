"""From tables, as people save them, to Darts series."""
