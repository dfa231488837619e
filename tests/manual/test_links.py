"""Every link in the Markdown files leads somewhere, on a repository host and in the site."""

import re
import shutil
import subprocess
import sys
import tomllib
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support import HERE

ROOT = HERE.parent


def parsed(page):
    """Its anchors as a repository host makes them, and the targets of its links and images."""
    tokens = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    anchors, targets = [], []
    for before, token in zip([None, *tokens], tokens, strict=False):
        inner = token.children or ()
        targets += filter(None, (one.attrGet("href") or one.attrGet("src") for one in inner))
        if before and before.type == "heading_open":
            title = "".join(one.content for one in inner).lower()
            anchors.append(re.sub(r"[^\w -]", "", title).replace(" ", "-"))
    return anchors, targets


def broken_links(root):
    pages = {page: parsed(page) for page in [*root.glob("*.md"), *root.glob("docs/**/*.md")]}
    for page, (_, targets) in pages.items():
        # The site holds only docs/, so a link out of that folder would lead nowhere there.
        within = root if page.parent == root else root / "docs"
        for target in (url for url in map(urlsplit, targets) if not url.scheme):
            path = (page.parent / unquote(target.path)).resolve() if target.path else page
            anchors = ["", *pages[path][0]] if path in pages else [""]
            found = path.exists() and unquote(target.fragment) in anchors
            if not (found and path.is_relative_to(within)):
                yield f"{page.name}: {target.geturl()}"


def test_no_link_is_broken():
    assert list(broken_links(ROOT.resolve())) == []


def test_each_kind_of_broken_link_is_found(tmp_path):
    wrong = ["gone.md", "#gone", "a.md#gone", "../README.md", "gone.png"]
    (tmp_path / "docs").mkdir()
    (tmp_path / "README.md").write_text("[a](docs/a.md#the-ab-key) [b](docs) [c](docs/a.md#c)")
    links = " ".join(f"[link]({target})" for target in wrong[:-1])
    (tmp_path / "docs/a.md").write_text(f"# The `a.b` key\n\n{links} ![figure]({wrong[-1]})")
    wanted = ["README.md: docs/a.md#c", *(f"a.md: {target}" for target in wrong)]
    assert list(broken_links(tmp_path.resolve())) == wanted


def test_the_navigation_has_every_page_once():
    sections = tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"]
    listed = [name for section in sections for names in section.values() for name in names]
    assert sorted(ROOT / "docs" / name for name in listed) == sorted(ROOT.glob("docs/**/*.md"))


def built(folder):
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


def test_the_site_builds_and_loads_nothing_from_other_hosts(tmp_path):
    pytest.importorskip("zensical")
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "zensical.toml", tmp_path)
    assert (done := built(tmp_path)).returncode == 0, done.stderr
    assert "samples_per_second" in (tmp_path / "site/search.json").read_text("utf-8")
    for page in tmp_path.glob("site/**/*.html"):
        loaded = re.findall(
            r'<(?:link|script|img)\b[^>]*(?:href|src)="([^"]*)', page.read_text("utf-8")
        )
        assert loaded
        assert not [url for url in loaded if urlsplit(url).netloc], page


@pytest.mark.parametrize("target", ["gone.md", "index.md#gone"])
def test_the_site_fails_on_a_broken_link(target, tmp_path):
    pytest.importorskip("zensical")
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/index.md").write_text(f"# Home\n\n[link]({target})\n")
    settings = (ROOT / "zensical.toml").read_text("utf-8")
    (tmp_path / "zensical.toml").write_text(re.sub(r"(?ms)^nav = .*?^\]", "", settings))
    done = built(tmp_path)
    assert done.returncode
    assert "does not exist" in done.stderr
