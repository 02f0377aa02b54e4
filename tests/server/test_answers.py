from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rootcall.server.answers import answer_html, around_citations

E1 = '<a class="cite" href="/e/e1">e1</a>'


def html(text):
    return str(answer_html(text, {"e1": "/e/e1", "e2": "/e/e2"}.get)).strip()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**payment** is *slow* [e1].", f"<p><strong>payment</strong> is <em>slow</em> {E1}.</p>"),
        ("***very***", "<p><em><strong>very</strong></em></p>"),
        ("# Why\n- `up{a='<b>'}`", "<h3>Why</h3>\n<ul>\n<li><code>up{a=&#39;&lt;b&gt;&#39;}</code></li>\n</ul>"),
        ("one\ntwo", "<p>one<br>two</p>"),
        ("See [e99] and [e1, e99].", f"<p>See [e99] and [{E1}, e99].</p>"),
        ("[e1]: it rose", f"<p>{E1}: it rose</p>"),
        ("`e1` on an e2-medium in /e1/ and db.e1", "<p><code>e1</code> on an e2-medium in /e1/ and db.e1</p>"),
        ("[the fix](https://x.test) ![](/logout)", "<p>[the fix](https://x.test) ![](/logout)</p>"),
        ("<https://x.test> &lt;", "<p>&lt;https://x.test&gt; &amp;lt;</p>"),
        (r"{__name__=~'a.*',b=~'c\.*'} 2*3*4", r"<p>{__name__=~&#39;a.*&#39;,b=~&#39;c\.*&#39;} 2*3*4</p>"),
    ],
)
def test_markdown_is_rendered_and_everything_else_reads_as_it_was_written(text, expected):
    assert html(text) == expected


def test_a_report_cites_by_the_same_rule():
    assert around_citations("An e2-medium is full [e1, e3].") == ["An e2-medium is full ", "e1", ", ", "e3", "."]


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


PIECES = [
    "<script>",
    "<img src=x>",
    "[a](javascript:x)",
    "![a](//x.test)",
    "[e1]",
    "e7",
    "**",
    "_",
    "~~",
    "`",
    '"',
    " ",
]
PIECES += [
    "\n",
    "\n\n",
    "> ",
    "- ",
    "3. ",
    "# ",
    '```x"y\n',
    "\n|a|b|\n|-:|:-:|\n|e2|<b>|\n",
    "[a]: /logout",
    "<a@x.test>",
]
TEXT_TAGS = "p br hr h3 ul ol li em strong s code pre blockquote table thead tbody tr th td".split()  # noqa: SIM905


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_whatever_a_model_writes_the_only_links_are_to_evidence(text):
    for tag, attributes in Tags(html(text)).found:
        if tag == "a":
            assert attributes in ({"class": "cite", "href": f"/e/{key}"} for key in ("e1", "e2"))
        else:
            assert tag in TEXT_TAGS
            assert attributes.keys() <= {"start"} or (tag == "code" and attributes.keys() == {"class"})
