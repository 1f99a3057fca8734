"""Checks of a whole page: accessibility, small screens, and what is on the first screen."""

from axe_playwright_python.sync_playwright import Axe

from workbench.ui import gradio_internals

PHONE = {"width": 390, "height": 844}
LAPTOP = {"width": 1366, "height": 768}

_OVERFLOWING = """() => {
  const isClipped = (each) => each !== document.body && each.closest("work-tab") !== null
    && (getComputedStyle(each).overflowX !== "visible" || isClipped(each.parentElement));
  return [...document.querySelectorAll("work-tab *, .masthead *")]
    .filter((each) => each.checkVisibility() && !isClipped(each.parentElement))
    .filter((each) => each.getBoundingClientRect().x < -1 || each.getBoundingClientRect().right > innerWidth)
    .map((each) => each.outerHTML.slice(0, 120)).slice(0, 5);
}"""


def violations(page):
    page.evaluate("for (const each of document.getAnimations()) if (each.transitionProperty) each.finish()")
    found = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    return [
        f"{each['id']}: {node['html'][:160]} {node.get('failureSummary', '')[:300]}"
        for each in found
        if each["impact"] in ("serious", "critical")
        for node in each["nodes"][:4]
    ]


def audit(page):
    """The tab in view has no serious axe violation, light or dark, and nothing overflows at 390 pixels."""
    size, was_dark = page.viewport_size, page.evaluate(gradio_internals.IS_DARK)
    page.evaluate(gradio_internals.SET_DARK, False)
    problems = violations(page)
    page.evaluate(gradio_internals.SET_DARK, True)
    page.set_viewport_size(PHONE)
    problems += [f"dark, narrow: {each}" for each in violations(page)]
    problems += [f"overflows: {each}" for each in page.evaluate(_OVERFLOWING)]
    if (width := page.evaluate("document.documentElement.scrollWidth")) > PHONE["width"]:
        problems.append(f"the page is {width} pixels wide")
    page.set_viewport_size(size)
    page.evaluate(gradio_internals.SET_DARK, was_dark)
    assert not problems, "\n".join(problems)


def assert_in_view(locator):
    """Each of its elements is whole on the screen, as the page is scrolled now."""
    boxes, screen = [each.bounding_box() for each in locator.all()], locator.page.viewport_size
    assert boxes and None not in boxes, boxes
    assert all(box["y"] >= 0 and box["y"] + box["height"] <= screen["height"] + 1 for box in boxes), boxes
