"""Ways to use plugins as the commands do, inside the test's own process."""

import asyncio
from pathlib import Path

import yaml

from rootcall.app.doctor import examine
from rootcall.app.intake import open_case
from rootcall.app.wiring import Options, open_runtime
from rootcall.cases.calls import call_by_hand, offered_tools
from rootcall.cases.steps import investigate

EXAMPLES = Path(__file__).parents[2] / "examples" / "plugins"


def written(name, content):
    path = Path(name).absolute()
    path.write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
    return path


def with_runtime(work, **options):
    async def opened():
        async with open_runtime(Options(**{"keep": False, "config": {}} | options)) as runtime:
            return await work(runtime)

    return asyncio.run(opened())


def called(name, arguments=None, **options):
    return with_runtime(lambda runtime: call_by_hand(runtime, name, arguments or {}, None, None), **options)


def tools_of(**options):
    return {one.name: one for one in with_runtime(lambda runtime: offered_tools(runtime, None), **options)}


def investigated(text="what is wrong?", **options):
    return with_runtime(lambda runtime: investigate(open_case(runtime, text=text)), **options)


def failures(**options):
    """What `doctor` says has failed."""
    probes = asyncio.run(examine(Options(**{"config": {}} | options)))
    return [f"{probe.name}: {probe.detail}" for probe in probes if not probe.ok]
