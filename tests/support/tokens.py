"""Counts tokens for the tests of budgets."""

import os

from rootcall.core.units import tokens


def counted(text):
    """Four characters count as one. With TIKTOKEN_CACHE_DIR set to a folder that has o200k_base, that counts."""
    if not os.environ.get("TIKTOKEN_CACHE_DIR"):
        return tokens(text)
    import tiktoken

    return len(tiktoken.get_encoding("o200k_base").encode(text))
