"""`TemporalPromptForecaster` and its parts. All use of Darts' private API lives here."""
