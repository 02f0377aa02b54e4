"""A library is somewhere that a team keeps its runbooks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from rootcall.core.frozen import frozen


@frozen(kw_only=True)
class Page:
    key: str
    """Tells it from the library's other pages, and stays the same when it is edited."""
    version: str | None
    """Changes whenever the page does. With None, the page is always read again."""
    title: str = ""
    url: str | None = None
    tags: tuple[str, ...] = ()


class Library(ABC):
    """Each method raises `BackendError` when it cannot answer. What was indexed before is then kept."""

    name: str
    """What people call it, such as `Confluence`."""
    address: str
    """Tells it from every other library, and changes when the choice of pages does. It holds no secret."""

    @abstractmethod
    async def pages(self) -> Sequence[Page]:
        """Return every page. One that is no longer listed leaves the index."""

    @abstractmethod
    async def read(self, page: Page) -> str | None:
        """Return the page as Markdown; None if it has gone. `InputError` skips this page alone."""

    async def search(self, words: Sequence[str]) -> Sequence[Page]:
        """Return the few pages that the library's own search finds for any of the words, which come best first."""
        return ()

    async def locate(self, url: str) -> Page | None:
        """Return the page at an address that came with an alert, if it is one of `pages`.

        The address is never fetched.
        """
        return None
