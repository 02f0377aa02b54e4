"""Runs scenarios by models by repeats, unattended: inject, alert, diagnose, approve, verify, reset."""
