"""Models for a pack's settings and values, with errors that name the key."""

from rootcall.core.values import OR_ONE, Frozen, Names, Strict, validated

__all__ = ["OR_ONE", "Frozen", "Names", "Strict", "validated"]
