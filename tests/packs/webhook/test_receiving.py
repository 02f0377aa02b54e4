from rootcall.packs.webhook.receiving import LONGEST_TITLE, Receiver


def test_a_long_title_is_not_cut_in_the_middle_of_a_secret():
    words = "a " * (LONGEST_TITLE // 2 - 10)
    signal = Receiver(title="{title}").signal({"title": f"{words}ghp_{'k' * 36}"}, 1e9)
    assert signal.title.startswith(f"{words}[redacted:")
