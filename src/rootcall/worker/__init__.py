"""Runs the steps of cases, fixes, deliveries and schedules as DBOS workflows. Only servers and workers import it."""
