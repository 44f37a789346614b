from axe_playwright_python.sync_playwright import Axe

WCAG_22_AA = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]
COLOUR_RULES = ["color-contrast", "link-in-text-block"]


def violations(page):
    """What axe finds on the page as it stands. Dark differs from light only in its colours."""
    page.wait_for_load_state()
    found = []
    for scheme, rules in (("dark", COLOUR_RULES), ("light", WCAG_22_AA)):
        page.emulate_media(color_scheme=scheme)
        options = {"runOnly": rules, "resultTypes": ["violations"], "iframes": False}
        for violation in Axe().run(page, options=options).response["violations"]:
            found.append((page.url, scheme, violation["id"], violation["nodes"][0]["html"][:150]))
    return found
