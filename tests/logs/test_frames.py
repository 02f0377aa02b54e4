import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rootcall.logs.frames import parse_frames

TRACES = {
    "python": (
        'Traceback (most recent call last):\n  File "/app/a.py", line 3, in outer\n    inner()\n'
        '  File "/app/b.py", line 7, in inner\n    x[0]\nKeyError: 0\n\nDuring handling of the above exception:\n\n'
        'Traceback (most recent call last):\n  File "/app/a.py", line 5, in outer\nValueError',
        [("/app/b.py", 7, "inner"), ("/app/a.py", 3, "outer"), ("/app/a.py", 5, "outer")],
    ),
    "java": (
        "x.Wrapped\n\tat com.acme.Api.get(Api.java:9)\nCaused by: x.Inner\n"
        "\tat app//com.acme.Cart$Line.lambda$total$0(Cart.java:41) ~[classes/:na]\n\t... 3 more",
        [("com/acme/Cart.java", 41, "total"), ("com/acme/Api.java", 9, "get")],
    ),
    "go": (
        "goroutine 1 [running]:\nmain.recovery.func1()\n\t/src/recover.go:8 +0x1\npanic({0x1, 0x2})\n"
        "\t/usr/local/go/src/runtime/panic.go:9 +0x1\ncart.(*Cart).Total.func2(0xc0, {0x1})\n\t/src/cart.go:4 +0x1\n"
        "\ngoroutine 2 [select]:\nmain.idle()\n\t/src/idle.go:1 +0x1",
        [("/usr/local/go/src/runtime/panic.go", 9, "panic"), ("/src/cart.go", 4, "Total")],
    ),
    "node": (
        "TypeError: x\n    at /app/a.js:1:2\n    at Array.map (<anonymous>)\n    at async Cart.total (file:///app/b.mjs:3:4)",
        [("/app/a.js", 1, ""), ("/app/b.mjs", 3, "total")],
    ),
    "ruby": (
        "app/cart.rb:4:in 'Cart#total': undefined (NoMethodError)\n\tfrom app/api.rb:9:in `block in show'",
        [("app/cart.rb", 4, "total"), ("app/api.rb", 9, "show")],
    ),
    "dotnet": (
        "System.Exception: x\n   at Acme.Cart.<Total>d__3.MoveNext() in C:\\src\\Cart.cs:line 12",
        [("C:/src/Cart.cs", 12, "Total")],
    ),
}


@pytest.mark.parametrize("language", TRACES)
def test_frames_come_innermost_first(language):
    trace, frames = TRACES[language]
    assert [frame[:3] for frame in parse_frames(trace)] == frames


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.sampled_from([line for trace, _ in TRACES.values() for line in trace.split("\n")])), st.integers(0, 60)
)
def test_a_trace_that_is_shuffled_or_cut_gives_only_frames_that_it_has(lines, width):
    text = "\n".join(line[: len(line) - width % 7] for line in lines)
    assert all(frame.text in text for frame in parse_frames(text))
