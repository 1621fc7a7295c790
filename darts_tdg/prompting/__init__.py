"""The prompt methods, written on tensors. Nothing here knows Darts or timestamps."""
