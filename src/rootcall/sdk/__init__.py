"""What pack authors share, beside the contracts in `rootcall.plugin`. docs/reference/sdk.md lists it.

A name is public if it is in its module's `__all__`. Import it from that module: this one imports nothing, so that a
command loads only what it uses.
"""
