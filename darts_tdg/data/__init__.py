"""Generated series and tables whose drift is known."""
