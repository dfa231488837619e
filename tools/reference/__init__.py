"""Makes the pages in `docs/reference` from the code. Run `python -m tools.reference`."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tools.reference import api, keys, lists, options

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
_NOTICE = "<!-- `make docs` makes this page from the code and from tools/reference. -->\n"


def pages() -> dict[str, str]:
    """The text of each page, by the name of its file."""
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
    )
    parts = {"api": api, "keys": keys, "lists": lists, "options": options}
    return {
        name.removesuffix(".j2"): _NOTICE + templates.get_template(name).render(parts)
        for name in templates.list_templates(["j2"])
    }
