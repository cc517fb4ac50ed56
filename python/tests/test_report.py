"""Reports: their statistics beside SciPy's, and their page in a browser."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from scipy import stats
from support import command, result

HOSTILE = '<img src=x onerror="alert(1)"> & <script>alert(2)</script>'
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
OFFLINE += ["--host-resolver-rules=MAP * ~NOTFOUND"]


def fabricate(scores):
    """Copies one real run for each score. `None` is a failure."""
    command("sweep CartPole-v1 --agent dqn --steps 3k --set eval_every=1k --seeds 1 --out model")
    model = Path("model/CartPole-v1/dqn/seed-0")
    job = json.loads((model / "job.json").read_text())
    for group, ((task, variant), own) in enumerate(scores.items()):
        for seed, score in enumerate(own):
            run = shutil.copytree(model, Path(f"runs/{group}/{seed}"))
            scored = {"scored": {"steps": 3000, "score": score}}
            outcome = {"failed": HOSTILE} if score is None else scored
            config = job["config"].replace("seed = 0", f"seed = {seed}")
            changes = {"config": config, "task": task, "variant": variant, "outcome": outcome}
            (run / "job.json").write_text(json.dumps(job | changes))


def iqm(*strata, axis=-1):
    return stats.trim_mean(np.concatenate(strata, axis), 0.25, axis)


def chance(own, other, axis=-1):
    pairs = own.shape[axis] * other.shape[axis]
    return stats.mannwhitneyu(own, other, axis=axis, method="asymptotic").statistic / pairs


def assert_agrees(row, key, statistic, strata):
    assert row[key] == pytest.approx(statistic(*strata), rel=1e-12)
    low, high = stats.bootstrap(strata, statistic, method="percentile", rng=0).confidence_interval
    assert [row["low"], row["high"]] == pytest.approx([low, high], abs=0.06 * (high - low))


def test_the_statistics_are_scipys():
    rng = np.random.default_rng(0)
    sizes = {("A", "x"): 22, ("A", "y"): 13, ("B", "x"): 15, ("B", "y"): 16}
    scores = {key: rng.gamma(2, 1 + n % 5, n).round(1) for key, n in sizes.items()}
    fabricate(scores)
    found = result("report runs")
    for row in found["rows"]:
        assert_agrees(row, "iqm", iqm, [scores[row["env"], row["variant"]]])
    for row in found["overall"]:
        pooled = {env: np.concatenate([scores[env, "x"], scores[env, "y"]]) for env in "AB"}
        strata = [(scores[env, row["variant"]] - a.min()) / np.ptp(a) for env, a in pooled.items()]
        assert_agrees(row, "iqm", iqm, strata)

    def mean_chance(*strata, axis=-1):
        pairs = zip(strata[::2], strata[1::2], strict=True)
        return np.mean([chance(own, other, axis) for own, other in pairs], 0)

    assert len(found["comparisons"]) == 3
    for row in found["comparisons"]:
        strata = [
            scores[env, row[who]] for env in row["env"] or "AB" for who in ("variant", "other")
        ]
        assert_agrees(row, "probability", mean_chance, strata)


def test_survivors_do_not_flatter_a_variant_that_fails():
    fabricate({("A", "wild"): [9, None, None, None], ("A", "tame"): [1, 1, 1, 1]})
    found = result("report runs")
    assert [(row["variant"], row["failed"]) for row in found["rows"]] == [("tame", 0), ("wild", 3)]
    assert found["comparisons"][0]["probability"] == 0.75


def test_plain_runs_are_grouped_by_their_settings_and_scored_by_their_final_weights():
    for seed, gamma in [(0, 0.9), (1, 0.9), (0, 0.5)]:
        line = f"train CartPole-v1 --agent dqn --steps 6500 --seed {seed} --set gamma={gamma}"
        command(f"{line} --out runs/{gamma}/{seed}")
    rows = {row["variant"]: row for row in result("report runs runs/0.5 --svg plots")["rows"]}
    assert {name: row["runs"] for name, row in rows.items()} == {
        "dqn gamma=0.9": 2,
        "dqn gamma=0.5": 1,
    }
    final = result("eval runs/0.5/0 --last --episodes 30")["mean_return"]
    assert rows["dqn gamma=0.5"]["iqm"] == final
    for against in ("steps", "time"):
        assert "dqn gamma=0.9" in "".join(
            ElementTree.parse(f"plots/CartPole-v1-{against}.svg").getroot().itertext()
        )

    shutil.copytree("runs/0.9", "copies")
    [again] = result("report runs/0.9 copies")["rows"]
    assert again | {"details": 0} == rows["dqn gamma=0.9"] | {
        "variant": "dqn",
        "runs": 4,
        "details": 0,
    }
    anew = result("report runs/0.5 --episodes 7")["rows"][0]["iqm"]
    assert anew == result("eval runs/0.5/0 --last --episodes 7")["mean_return"]

    Path("runs/0.5/0/config.toml").write_text("=")
    assert sum(row["failed"] for row in result("report runs")["rows"]) == 1
    assert "no folder with runs" in command("report plots", status=2).stderr
    assert ".html" in command("report runs --out runs/0.9/0/config.toml", status=2).stderr


def test_a_report_on_a_thousand_runs_is_small():
    fabricate({("A", f"variant {index}"): range(index, index + 50) for index in range(20)})
    assert sum(row["runs"] for row in result("report runs")["rows"]) == 1000
    assert Path("report.html").stat().st_size < 5e6


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_the_page_opens_cleanly_and_names_stay_text(scheme, width):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not installed")
    fabricate({(env, name): [1, 2, None] for env in ("A", HOSTILE) for name in ("x", HOSTILE)})
    command("report runs --svg plots")
    assert all(ElementTree.parse(plot) for plot in Path("plots").iterdir())
    address, seen = Path("report.html").resolve().as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 800})
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: seen.append(problem))
        page.on("request", lambda request: seen.append(request.url))
        page.goto(address)
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert seen == [address]
        assert page.locator("img, script").count() == 0
        assert HOSTILE in page.locator("h2").all_inner_texts()
        assert page.locator("figure polygon").count() == 8
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
