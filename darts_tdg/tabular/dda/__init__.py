"""Directional domain augmentation, from "Foresee What You Will Learn" (AAAI 2023)."""
