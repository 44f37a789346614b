"""Checking a page in the browser against WCAG, with axe."""

from axe_playwright_python.sync_playwright import Axe

WCAG_22_AA = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
COLOUR_RULES = ["color-contrast", "link-in-text-block"]
# A long table's later rows are like its first ones, and each costs axe as much.
LATER_ROWS = "tbody > tr:nth-child(n + 13)"
RUN = """async ([context, options]) => (await axe.run(context, options)).violations.map(
    violation => [violation.id, violation.nodes[0].html.slice(0, 150)])"""


def violations(page, *, in_the_dark=True):
    """What axe finds on the page as it stands. Dark differs from light only in its colours."""
    page.wait_for_load_state()
    page.evaluate(Axe().axe_script)
    found = []
    for scheme, rules in [("dark", COLOUR_RULES)] * in_the_dark + [("light", WCAG_22_AA)]:
        page.emulate_media(color_scheme=scheme)
        options = {"runOnly": rules, "resultTypes": ["violations"], "iframes": False}
        listed = page.evaluate(RUN, [{"exclude": [LATER_ROWS]}, options])
        found += [(page.url, scheme, *violation) for violation in listed]
    return found
