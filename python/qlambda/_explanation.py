"""A few rules that choose as a policy does."""

import html
import json
import os
from pathlib import Path
from typing import Any

from qlambda import _native


class Explanation(dict[str, Any]):
    """Holds what `qlambda explain --json` gives, and prints as that command's text."""

    def __init__(self, explained: tuple[str, str, str]) -> None:
        """Use `Policy.explain` or `Solution.explain`."""
        super().__init__(json.loads(explained[0]))
        self._text, self._page = explained[1:]

    @property
    def rules(self) -> list[dict[str, Any]]:
        """Each has its `text`, `conditions` and `action`. The first that holds applies."""
        return list(self["rules"])

    @property
    def agreement(self) -> float:
        """The share of the states where the rules choose as the policy does."""
        return float(self["agreement"])

    @property
    def importance(self) -> dict[str, float]:
        """Each feature's share in telling the policy's actions apart, from the largest down."""
        return dict(self["importance"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a page with pictures to an `.html` file."""
        _native.write_page(Path(path), self._page)

    def __repr__(self) -> str:
        return self._text.rstrip()

    def _repr_html_(self) -> str:
        # A frame keeps the page's style out of the notebook.
        page = html.escape(self._page)
        return f'<iframe sandbox width="100%" height="600" srcdoc="{page}"></iframe>'
