"""The manual holds together: links resolve, every page is in the index, and no table cell is a paragraph."""

import os
import re
from pathlib import Path

from lab.host import REPOSITORY

NOT_SOURCE = r"\.(?!ci$)|build|dist$|obj-|__pycache__"
LINK = r"\]\(([^)\s]+)\)"
MOST_WORDS_IN_A_CELL = 30


def project_files():
    """Without git, so that this also runs in an unpacked archive."""
    for folder, children, names in os.walk(REPOSITORY):
        children[:] = [child for child in children if not re.match(NOT_SOURCE, child)]
        yield from (path for name in names if (path := Path(folder, name)).is_file())


FILES = sorted(project_files())
PAGES = [file for file in FILES if file.suffix == ".md"]


def name(file):
    return str(file.relative_to(REPOSITORY))


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them, but for the number that it gives to a repeated heading."""
    headings = re.findall(r"^#+ (.*)", re.sub(LINK, "", prose(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yields (the link as written, the file that it leads to, its anchor) for each relative link."""
    for link in re.findall(LINK, prose(page)):
        if not re.match(r"[a-z]+:", link):
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_to_a_file_and_a_heading():
    found = [(page, *link) for page in PAGES for link in links(page)]
    broken = [f"{name(page)}: {link}" for page, link, target, anchor in found
              if not target.exists() or (anchor and anchor not in anchors(target))]
    assert found and not broken, "\n".join(broken)


def test_every_page_that_the_code_names_exists():
    found = [(file, page) for file in FILES
             for page in re.findall(r"\bdocs/[\w/-]+\.md\b", file.read_text(errors="replace"))]
    missing = [f"{name(file)}: {page}" for file, page in found if not (REPOSITORY / page).exists()]
    assert found and not missing, "\n".join(missing)


def test_the_index_lists_every_page():
    index = REPOSITORY / "docs/README.md"
    manual = [page for page in PAGES if index.parent in page.parents and page != index]
    listed = {target for _, target, _ in links(index)}
    unlisted = [name(page) for page in manual if page not in listed]
    assert manual and not unlisted, "\n".join(unlisted)


def test_no_table_cell_is_a_paragraph():
    """A span of code counts as one word."""
    cells = [(page, cell) for page in PAGES for row in re.findall(r"^ *\|(.*)\|$", prose(page), re.MULTILINE)
             for cell in re.split(r"(?<!\\)\|", row)]
    wordy = [f"{name(page)}:{cell}" for page, cell in cells
             if len(re.sub("`.*?`", "code", cell).split()) > MOST_WORDS_IN_A_CELL]
    assert cells and not wordy, "\n".join(wordy)
