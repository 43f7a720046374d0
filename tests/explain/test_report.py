"""The HTML report in a real browser."""

import base64
from itertools import combinations
from pathlib import Path

import pandas as pd
import pytest
from helpers import cli, public_data, tool
from playwright.sync_api import sync_playwright
from zoo import fitted

from tsk_edge import TskEdgeError
from tsk_edge.explain.plots import KINDS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

AYATSK = ["--model", "ayatsk", "--set", "epochs=60"]
NAMES = {"proline": "<script>alert(1)</script>", "flavanoids": "$x_1$", "alcohol": "温度 & \\n"}
UPRIGHT_LABELS = """[...document.querySelectorAll('text')]
    .filter(t => !/rotate\\(-40/.test(t.getAttribute('transform')))
    .map(t => [t.textContent, t.getBoundingClientRect().toJSON()])"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=quiet)


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 900, "height": 900}) as page:
        yield page


@pytest.mark.parametrize(
    "data, target, options",
    [
        ("wine", "cultivar", AYATSK),
        ("wine", "ash", ["--drop", "cultivar", *AYATSK]),
        ("occupancy_test.txt", "Occupancy", AYATSK),
        ("occupancy_test.txt", "Occupancy", ["--max-rules", "6", "--max-terms", "0"]),
        ("leukemia.npz", "y", ["--model", "mhtsk", "--set", "epochs=60"]),
    ],
)
def test_the_report_is_self_contained_legible_and_shows_names_as_typed(data, target, options, page, wine):
    pd.read_csv("wine.csv").rename(columns=NAMES).to_csv("wine", index=False)
    path = data if data == "wine" else public_data(data)
    cli("train", path, "--target", target, "--folds", "2", *options)
    cli("inspect", "model.pt", "--html", "report.html", "--data", path, "--target", target)
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(Path("report.html").resolve().as_uri())
    assert [url for url in fetched if not url.startswith("data:")] == [page.url]
    assert page.locator("script").count() == 0 and page.evaluate("document.body.scrollWidth <= innerWidth")
    n_pictures = len(page.locator("img").all())
    titles = " ".join(page.evaluate("[...document.images].map(image => image.alt)"))
    wanted = ["importance", "as one column varies", "Memberships", "Contributions", "Mean share"]
    wanted += ["Residuals", "How close"] if target == "ash" else ["Confusion", "Calibration"]
    assert all(title in titles for title in wanted) and ("history" in titles) == ("--model" in options)
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * n_pictures
    text, drawn = page.inner_text("body"), []
    for source in page.evaluate("[...document.images].map(image => image.src)"):
        svg = base64.b64decode(source.partition(",")[2]).decode()
        page.set_content(svg[svg.index("<svg") :])
        frame, labels = page.locator("svg").bounding_box(), page.evaluate(UPRIGHT_LABELS)
        drawn += [label for label, _ in labels]
        for label, box in labels:
            assert frame["x"] - 1 <= box["left"] and box["right"] <= frame["x"] + frame["width"] + 1, (
                f"{label} is cut off"
            )
        for (first, a), (second, b) in combinations(labels, 2):
            overlap = min(
                min(a[far], b[far]) - max(a[near], b[near]) for near, far in (("left", "right"), ("top", "bottom"))
            )
            assert overlap < 2, f"{first} overlaps {second}"
    if target == "cultivar":
        assert all(name in text and name in drawn for name in NAMES.values())


@pytest.mark.parametrize("case", ["mhtsk-classifier-wine", "ayatsk-regressor-constant"])
def test_every_plot_from_the_api(case):
    model, X, y = fitted(case)
    for kind in set(KINDS) - ({"calibration"} if "regressor" in case else set()):
        model.plot(kind, X[0] if kind == "contributions" else X, y).savefig("plot.png")
        assert Path("plot.png").stat().st_size > 5000
    with pytest.raises(TskEdgeError, match="did you mean 'history'"):
        model.plot("histroy")
