"""Names the commit of a release that the evidence points at. `releases` picks the releases, `ranking` their commits."""
