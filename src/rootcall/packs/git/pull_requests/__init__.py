"""Fixes as pull requests. docs/pull-requests.md is the manual."""
