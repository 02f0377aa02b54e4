"""A bundle: an incident's data in a folder or an archive. docs/bundles.md has the format."""

from rootcall.packs.bundle.pack import load, pack_of
from rootcall.packs.bundle.reading import Bundle, read_bundle

__all__ = ["Bundle", "load", "pack_of", "read_bundle"]
