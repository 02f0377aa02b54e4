"""Configuration and wiring. This is the only package that imports packs."""
