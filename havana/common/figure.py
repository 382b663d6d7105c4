"""The matplotlib figure of all charts."""

import io
from typing import Any

from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

TRUETYPE_SETTINGS: dict[Any, int] = {"pdf.fonttype": 42, "ps.fonttype": 42}  # publishers refuse the default, Type 3


class PublicationFigure(Figure):
    """Embeds TrueType fonts and shows in Jupyter, without pyplot and without a change to the user's `rcParams`."""

    def savefig(self, fname: Any, **options: Any) -> None:
        # `PdfPages` writes its fonts when it closes, under the settings of that moment.
        with rc_context({} if isinstance(fname, PdfPages) else TRUETYPE_SETTINGS):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(content := io.BytesIO(), format="png")
        return content.getvalue()


def escape_math(text: str) -> str:
    """Return a user's `text` such that matplotlib does not parse it as a formula."""
    return text.replace("$", r"\$")
