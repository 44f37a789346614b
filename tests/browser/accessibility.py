from axe_playwright_python.sync_playwright import Axe

WCAG_22_AA = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]


def violations(page):
    """What axe finds on the page as it stands, in light and in dark."""
    page.wait_for_load_state()
    found = []
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        options = {"runOnly": WCAG_22_AA, "resultTypes": ["violations"], "iframes": False}
        for violation in Axe().run(page, options=options).response["violations"]:
            found.append((page.url, scheme, violation["id"], violation["nodes"][0]["html"][:150]))
    return found
