"""What packs that read logs, traces and metrics share, so that each is left with only its vendor's API."""
