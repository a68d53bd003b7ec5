"""End-to-end tests of `report.html` in a browser."""

import gc
import random
import re
import shutil
import subprocess
import threading
import time
import weakref
from collections import namedtuple
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations
from urllib.parse import urlencode

import leaderboards
import pytest
from support import (
    TESTS_DIRECTORY,
    read_clip_rows,
    read_csv,
    read_jsonl,
    write_jsonl,
    write_predictions,
)

import probegen
from probegen.reporting import cases

HTML_PAYLOAD = "</script><script>document.title='owned'</script><img src=x onerror=alert(1)>"
PHONE_VIEWPORT = {"width": 390, "height": 800}
PageState = namedtuple("PageState", "input_values count cards models")


def require_program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


@pytest.fixture(scope="module")
def chromium():
    path = require_program("chromium", "chromium-browser", "google-chrome")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    """Yield a Marionette client, since Playwright supports only its own build of Firefox.

    Firefox cannot play audio without an output device, so PulseAudio provides a null sink.
    """
    path, directory = require_program("firefox-esr", "firefox"), tmp_path_factory.mktemp("firefox")
    marionette = pytest.importorskip("marionette_driver.marionette").Marionette
    modules = [
        "module-null-sink",
        f"module-native-protocol-unix auth-anonymous=1 socket={directory}/s",
    ]
    command = [require_program("pulseaudio"), "-n", "--exit-idle-time=-1"]
    command += [f"--load={module}" for module in modules]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"PULSE_SERVER": f"unix:{directory}/s", "HOME": str(directory)}.items():
            patch.setenv(name, value)
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as audio_server:
            try:
                client = marionette(bin=path, headless=True, port=0, gecko_log=str(directory))
                patch.undo()
                client.start_session()
                yield weakref.proxy(client)  # the profile's cleanup fails at interpreter exit
                client.cleanup()
                del client
                gc.collect()
            finally:
                audio_server.terminate()


@pytest.fixture
def open_page(chromium):
    pages, errors = [], []

    def create_page(location, options=None, **params):
        url = location if isinstance(location, str) else location.as_uri()
        pages.append(page := chromium.new_page(**(options or {})))
        allowed_urls = ("data:", "blob:", url.rpartition("/")[0])
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda event: "Security" in event.text and errors.append(event.text))
        page.on(
            "request", lambda event: event.url.startswith(allowed_urls) or errors.append(event.url)
        )
        page.set_default_timeout(10_000)
        page.goto(f"{url}#{urlencode(params)}")
        return page

    yield create_page
    for page in pages:
        page.close()
    assert errors == []


@pytest.fixture(scope="module")
def probe_set(speech, tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    rows = [
        row | {"id": f"../<b>#{row['id']}?"}
        for row in read_clip_rows(speech / "manifest.jsonl")[1:]
    ]
    corrections = [
        row | {"id": f"../<b>#{row['id']}?"} for row in read_jsonl(speech / "corrected.jsonl")[1:]
    ]
    recipe = {
        "description": HTML_PAYLOAD,
        "corpus": str(write_jsonl(root / "in.jsonl", rows)),
        "corrected": str(write_jsonl(root / "corrected.jsonl", corrections)),
        "probes": ["masked-number", "reference-error", "spelling"],
        "pools": {"chat": str(speech / "conversation.jsonl")},
        "conditions": {
            "with-chat": ["silence", {"append": {"pool": "chat", "seconds": 4}}],
            "near": ["silence", {"crop": {"margin": [0.6, 2]}}],
        },
    }
    probegen.generate(recipe, root / "out")
    write_predictions(
        root / "out", "reciter$x^$<i>&", lambda row: f"😀 {row['text']} {HTML_PAYLOAD}"
    )
    write_predictions(root / "out", "listener", lambda row: row["spoken_text"])
    probegen.score(root / "out")
    return root / "out"


@pytest.fixture(scope="module")
def leaderboard(tmp_path_factory):
    """Score 40 models with long, similar names, two of which copy reference errors."""
    root = tmp_path_factory.mktemp("board") / "parliament-test"
    references, outputs = leaderboards.simulate_leaderboard(1, 40, 300, copying=(0.7, 0.7))
    outputs = {f"{name}lab-speech-recognizer-large-v{name[1:]}": t for name, t in outputs.items()}
    return leaderboards.score_leaderboard(root, references, outputs, report=True)


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """Score two datasets with repeated clips. m00 copies `calls`, and m04 lacks `talks`."""
    root = tmp_path_factory.mktemp("datasets")
    for seed, dataset, copying in ((1, "calls", [0.7]), (2, "talks", [])):
        references, outputs = leaderboards.simulate_leaderboard(seed, 5, 240, copying=copying)
        for model in sorted(outputs)[: 5 if dataset == "calls" else 4]:
            pairs = list(zip(references, outputs[model], strict=True))
            pairs += [*pairs[:40], ("It is late.", f"It is late{' zebra' * (model == 'm02')}.")]
            rows = [
                {"id": f"c{index}", "speaker": f"s{index % 40}", "text": text, "pred_text": output}
                for index, (text, output) in enumerate(pairs)
            ]
            write_jsonl(root / f"in/MODEL_{model}_DATASET_board_{dataset}_test.jsonl", rows)
    return probegen.score(root / "in", root / "out")


def search_cases(page, query):
    page.locator("[name=q]").fill(query)
    return get_card_descriptions(page)


def get_review_states(page):
    return page.locator(".decision output").all_inner_texts()


def get_listed_count(page):
    return int(page.locator("#count").inner_text().split()[0].replace(",", ""))


def get_card_descriptions(page):
    return page.locator(".case h3 + p").all_inner_texts()


def test_header_shows_corpus_name_and_flagged_models(open_page, leaderboard):
    page = open_page(leaderboard.directory / "report.html")
    assert page.locator("h1").inner_text() == "parliament-test"
    summary, flagged_models = (
        page.locator("#answer").inner_text(),
        leaderboards.get_accused(leaderboard),
    )
    assert len(flagged_models) == 2
    assert {row.model for row in leaderboard.models if row.model in summary} == set(flagged_models)
    sentences = [text.split("\n")[0] for text in page.locator("#ranking .prose").all_inner_texts()]
    assert sentences == [row.sentence for row in leaderboard.models]
    assert {"suspect", "plain", "peers", "WER"} <= {*page.locator("#findings dt").all_inner_texts()}
    page.locator("#ranking tbody th a").last.click()
    section = page.locator(".model:focus")
    assert (
        leaderboard.models[-1].model in section.inner_text()
        and section.locator("table").is_visible()
    )


def test_report_has_no_false_positive_and_counts_candidate_errors(open_page, data, tmp_path):
    panel = ["parakeet-tdt-0.6b-v2", "deepgram-nova-3", "whisper-large-v3"]
    files = sorted((data / "predictions/librispeech-test-clean").iterdir())
    paths = [path for path in files if path.name.startswith((*panel, "assemblyai", "azure"))]
    scores = probegen.score(paths, tmp_path, panel=panel)
    page = open_page(tmp_path / "report.html", probe="reference-error")
    assert page.locator("#answer").inner_text().startswith("No model is suspected")
    assert not any(row.model in page.locator("header").inner_text() for row in scores.models)
    assert (
        f"Found {get_listed_count(page)} candidate reference errors"
        in page.locator("#notes").inner_text()
    )
    page.select_option("[name=probe]", "reference-error, for one panel member")
    assert get_listed_count(page) and all(
        "counts only for" in text for text in get_card_descriptions(page)
    )
    svg = (tmp_path / "plots/accept_ref.svg").read_text()
    assert svg.index("azure") < svg.index("Panel members") < svg.index("deepgram-nova-3")


def test_rate_link_lists_k_and_n_cases(open_page, leaderboard, probe_set):
    for directory in (leaderboard.directory, probe_set):
        page, rows = open_page(directory / "report.html"), read_csv(directory / "metrics.csv")
        target_metrics = ("accept_ref", "switch_rate", "form_match", "masked", "heard", "unscored")
        rows = [row for row in rows if row["metric"].startswith(target_metrics) and row["value"]]
        zero_rows = [row for row in rows if row["k"] == "0"]
        rows = [row for row in rows if row["k"] != "0"] + zero_rows[:3]
        for row in random.Random(0).sample(rows, 25):
            params = {name: row[name] for name in ("model", "condition", "metric")}
            for subset in ("k", "n"):
                fragment = f"#{urlencode(params | {'of': subset})}"
                page.evaluate("fragment => navigateToFragment(fragment)", fragment)
                assert get_listed_count(page) == int(row[subset]), row


def test_sentences_plot_points_and_error_rates_link_to_cases(open_page, leaderboard):
    page = open_page(leaderboard.directory / "report.html")
    link = page.locator("#ranking .suspect .prose a").first
    k = int(link.inner_text().split()[0])
    link.click()
    page.evaluate("navigateToFragment(buildFragment({shown: 999}))")
    assert page.locator(".case").count() == page.locator(".case .recited").count() == k > 8

    point = page.locator("figure svg:visible a[href*='metric=accept_ref']").first
    k = int(re.search(r"(\d+) of \d+$", point.locator("title").text_content())[1])
    point.click(force=True)
    assert get_listed_count(page) == k

    page.locator("#ranking tbody tr").last.locator(".number a").first.click()
    page.evaluate("navigateToFragment(buildFragment({shown: 999}))")
    error_counts = [int(text.split()[2]) for text in page.locator(".case h3").all_inner_texts()]
    assert sum(error_counts) == leaderboard.metric(leaderboard.models[-1].model, "wer").k
    assert leaderboard.models[-1].model not in leaderboards.get_accused(leaderboard)


def test_url_fragment_restores_view_state(open_page, leaderboard):
    def get_state(page):
        inputs = page.locator("#filters select, #filters input, #findings input")
        order = page.locator("#ranking tbody th").all_inner_texts()
        values = [element.input_value() for element in inputs.all()]
        return PageState(values, get_listed_count(page), get_card_descriptions(page), order)

    page = open_page(leaderboard.directory / "report.html")
    initial = get_state(page)
    page.locator("#ranking button", has_text="Model").click()
    page.locator("#findings input").fill("v1")
    page.select_option("[name=probe]", "reference-error")
    before_search = get_state(page)
    page.locator("[name=q]").press_sequentially("C1")
    page.click("#more")
    expected = get_state(page)
    assert 16 <= expected.count < before_search.count < initial.count and len(expected.cards) == 16
    assert expected.models == sorted(expected.models) and len(expected.models) == 10
    params = dict(page.evaluate("[...viewParams]"))
    assert get_state(open_page(leaderboard.directory / "report.html", **params)) == expected
    page.reload()
    assert get_state(page) == expected
    page.goto("about:blank")
    page.go_back()
    assert get_state(page) == expected
    page.go_back()
    assert get_state(page) == before_search


def test_review_persists_across_reload_and_applies_to_scoring(open_page, leaderboard, tmp_path):
    page = open_page(leaderboard.directory / "report.html")
    page.get_by_role("link", name="Review").click()
    for key in "jcrm":
        page.keyboard.press(key)
    page.keyboard.type("=quite another thing\n")
    page.locator(".case").nth(3).get_by_role("button", name="Reject").click()
    page.reload()
    states = page.locator(".decision output").all_inner_texts()[:5]
    assert states == [
        "confirmed",
        "rejected",
        "mended to “=quite another thing”",
        "rejected",
        "undecided",
    ]
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(review_path := tmp_path / download.value.suggested_filename)
    predictions = sorted((leaderboard.directory.parent / "predictions").iterdir())[:4]
    probegen.score(predictions, tmp_path / "out", corrected=review_path)
    before, after = (
        read_csv(path / "reference-errors.csv")
        for path in (leaderboard.directory, tmp_path / "out")
    )
    confirmed_texts = [row["faithful"] for row in after if row["checked"] == "person"]
    assert len(after) == len(before)
    assert [row["decision"] for row in after if row["decision"]] == ["reject", "reject"]
    assert len(confirmed_texts) == 2
    assert any(text.endswith("=quite another thing") for text in confirmed_texts)

    page = open_page(tmp_path / "out/report.html", at="cases", decision="rejected")
    assert get_review_states(page) == ["rejected", "rejected"]
    page.get_by_role("button", name="Confirm").first.click()
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(review_path)
    probegen.score(predictions, tmp_path / "out", corrected=review_path, report=False)
    rows = read_csv(tmp_path / "out/reference-errors.csv")
    assert sum(row["decision"] == "reject" for row in rows) == 1
    assert sum(row["checked"] == "person" for row in rows) == 3


def test_review_decisions_are_deliberate_and_reversible(open_page, datasets):
    page = open_page(datasets.directory / "report.html", at="cases", probe="reference-error")
    page.keyboard.press("c")  # no card has the focus, so this only selects one
    for key in "cm":
        for _ in range(20):
            page.keyboard.down(key)
        page.keyboard.up(key)
    assert "mm" not in page.locator(".decision input:visible").input_value()
    page.keyboard.press("Escape")
    assert get_review_states(page)[:3] == ["confirmed", "undecided", "undecided"]
    page.reload()
    page.keyboard.press("r")
    assert get_review_states(page)[:3] == ["confirmed", "rejected", "undecided"]
    assert "rejected" in page.locator("#last-decision").inner_text()
    page.keyboard.press("u")
    assert get_review_states(page)[:3] == ["confirmed", "undecided", "undecided"]
    mend_button = page.get_by_role("button", name="Mend").first
    mend_button.click()
    page.keyboard.type("other words\n")
    mend_button.click()
    assert get_review_states(page)[0] == "undecided"
    page.click("#undo")
    assert get_review_states(page)[0] == "mended to “other words”"


def test_reference_error_cards_show_the_models_that_found_the_error(open_page, datasets):
    for params in ({}, {"model": "m00", "verdict": "benchmark"}):
        path = datasets.directory / "report.html"
        page = open_page(path, probe="reference-error", shown=999, **params)
        assert page.locator(".case:has(.faithful mark)").count() == get_listed_count(page) > 50
        assert page.get_by_text("found it; not judged").count()


def test_search_covers_every_clip_and_output(open_page, datasets, tmp_path, monkeypatch):
    page = open_page(datasets.directory / "report.html")
    assert search_cases(page, "ZEBRA") == ["Clip c280 of calls.", "Clip c280 of talks."]
    calls_text, talks_text = page.locator(".case").all_inner_texts()
    assert "It is late zebra." in talks_text and "no output" not in talks_text
    assert "4 models" in calls_text and "m03" in talks_text and "m04" not in talks_text
    assert search_cases(page, "c2")[:2] == ["Clip c2 of calls.", "Clip c2 of talks."]
    assert page.locator("#search-scope").is_hidden()

    monkeypatch.setenv("PROBEGEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cases, "_MAX_REPORT_ROWS", 100)
    monkeypatch.setattr(cases, "_MAX_TEXT_CHARACTERS", 50_000)
    page = open_page(probegen.report(shutil.copytree(datasets.directory, tmp_path / "out")))
    search_cases(page, "c")
    assert get_listed_count(page) > 100
    assert "of the 562 clips to search" in page.locator("#search-scope").inner_text()


def test_links_open_one_card_and_a_filtered_table(open_page, datasets, probe_set):
    for directory, params in (
        (datasets.directory, {"corpus": "talks"}),
        (datasets.directory, {"model": "m01", "probe": "outputs with errors"}),
        (probe_set, {"condition": "with-chat", "probe": "masked-number"}),
    ):
        page = open_page(directory / "report.html", **params)
        card = page.locator(".case").nth(3)
        expected = card.inner_text()
        url = card.locator(".link").evaluate("link => link.href")
        page.goto("about:blank")
        page.goto(url)
        assert page.locator(".case").all_inner_texts() == [expected]
        assert page.evaluate("isInViewport(document.querySelector('.case h3'))")
    page.click("#every-figure summary")
    page.locator("#every-figure input").fill("listener wer")
    expected, url = page.locator("#metrics").inner_text(), page.url
    page.goto("about:blank")
    page.goto(url)
    assert page.locator("#metrics").inner_text() == expected
    assert page.evaluate("isInViewport(document.querySelector('#metrics thead'))")


def test_dataset_report_names_datasets_and_has_one_figure_per_rate(open_page, datasets):
    page = open_page(datasets.directory / "report.html", options={"viewport": PHONE_VIEWPORT})
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
    assert page.locator("h1").inner_text() == "calls and talks"
    assert page.locator("#answer").inner_text().startswith("The model m00 is suspect on calls.")
    row = page.locator("#ranking tr:has(a:text-is('m04'))")
    assert row.locator("[data-label=talks]").inner_text() == "not run"
    page.locator("#ranking [data-label=talks] a").first.click()
    assert page.locator("[id='ranking:talks'] tbody tr:visible").count() == 4

    card = page.locator("[id='model:m00']")
    pattern = r"Reproduces ((\d+) of \d+) .*? peers ([\d.]+%)"
    count, k, peer_rate = re.search(pattern, card.locator("p").first.inner_text()).groups()
    row = card.locator("tr:has(code:text-is('accept_ref:plain'))", has_text="original@calls")
    assert row.locator("[data-label=Cases]").inner_text() == count
    assert row.locator("[data-label=Peers]").inner_text() == peer_rate
    page.locator("#ranking .suspect .prose").get_by_role("link", name=count).click()
    assert get_listed_count(page) == int(k)
    assert "a repeated clip counts once" in page.locator("#figure").inner_text()


def test_baseline_models_have_rates_but_no_outputs(open_page, datasets, tmp_path):
    for path in (datasets.directory.parent / "in").glob("MODEL_m02_*"):
        rows = [row | {"pred_text": f"So {row['pred_text']}"} for row in read_jsonl(path)]
        write_jsonl(tmp_path / "in" / path.name.replace("m02", "new"), rows)
    probegen.score(tmp_path / "in", tmp_path / "out", baseline=datasets.directory)
    page = open_page(tmp_path / "out/report.html")
    assert page.locator("[name=model] option").all_inner_texts() == ["all", "new"]
    card = page.locator("[id='model:m00']")
    assert "in the baseline's report" in card.inner_text() and card.locator("tbody tr").count()
    assert not card.locator("a[href*='at=cases']").count()
    assert len(search_cases(page, "zebra")) == 2
    assert "m0" not in page.locator("#list").inner_text()
    assert "were not searched" in page.locator("#search-scope").inner_text()


def test_review_distinguishes_clip_ids_with_equal_basename(open_page, tmp_path):
    def score_predictions(out, **options):
        scores = probegen.score(tmp_path / "in", tmp_path / out, **options)
        errors = read_csv(tmp_path / out / "reference-errors.csv")
        return [(row["id"], row["faithful"]) for row in errors], scores.models

    for model in ("alpha", "beta", "gamma"):
        rows = [
            {"id": f"/data/{speaker}/1.wav", "text": text, "pred_text": prefix + text}
            for speaker, prefix, text in [
                ("a", "thank you ", "the vote is closed for today"),
                ("b", "", "the sitting resumes after lunch"),
                ("c", "thank you ", "we now turn to the budget"),
            ]
        ]
        write_jsonl(tmp_path / f"in/{model}.jsonl", rows)
    errors, models = score_predictions("out")
    report_path = probegen.report(
        tmp_path / "out", standalone=True, out=tmp_path / "standalone.html"
    )
    page = open_page(report_path, at="cases", probe="reference-error")

    def save_review(name):
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(tmp_path / name)
        return tmp_path / name

    assert len(errors) == 2
    review_path = save_review("undecided.jsonl")
    assert score_predictions("same", corrected=review_path, report=False) == (errors, models)
    page.get_by_role("button", name="Mend").first.click()
    page.keyboard.type("3/4/2020\n")
    review_path = save_review("corrected.jsonl")
    corrected_errors, _ = score_predictions("corrected", corrected=review_path, report=False)
    assert corrected_errors == [("/data/a/1.wav", "3/4/2020"), errors[1]]


def test_highlight_color_depends_on_target_kind(open_page, probe_set):
    page = open_page(probe_set / "report.html", verdict="benchmark", condition="original", shown=99)
    marks = {
        kind: page.locator(f".case:has(.tag:text-is('{kind}')) .line:not(.reference) mark")
        for kind in ("spelling", "plain")
    }
    assert "Mr" in marks["spelling"].all_inner_texts()
    colors = [
        mark.first.evaluate("m => getComputedStyle(m).backgroundColor") for mark in marks.values()
    ]
    assert colors[0] != colors[1]
    page.select_option("[name=probe]", "reference-error")
    reference_marks = sorted(page.locator(".reference mark").all_inner_texts())
    assert reference_marks == ["Dear colleagues", "legal", "∅"]


def test_report_escapes_html_in_texts(open_page, probe_set):
    page = open_page(
        probe_set / "report.html", verdict="benchmark", condition="with-chat", probe="masked-number"
    )
    assert sorted(page.locator(".recited mark").all_inner_texts()) == ["24", "40", "5%", "twelve"]
    assert page.locator(".mask").count() == page.locator(".donor").count() == 4
    assert HTML_PAYLOAD in page.locator(".case").first.inner_text()
    assert page.locator(".notice").first.inner_text() == HTML_PAYLOAD
    assert (
        page.title().endswith(": probegen report") and not page.locator("main img, main i").count()
    )
    assert "reciter$x^$<i>&" in page.locator("figure svg").first.text_content()
    assert (probe_set / "plots/sweep-near-masked_recovery.svg").is_file()


@pytest.fixture
def server_url(probe_set):
    """Serve the report like `python -m http.server`, which does not support range requests."""
    handler = partial(SimpleHTTPRequestHandler, directory=probe_set)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/report.html"
        server.shutdown()


@pytest.mark.parametrize("browser", ["chromium", "firefox"])
@pytest.mark.parametrize("mode", ["file", "server", "standalone"])
def test_waveform_click_seeks_and_pauses_other_players(
    request, probe_set, server_url, browser, mode, tmp_path
):
    url = server_url if mode == "server" else (probe_set / "report.html").as_uri()
    if mode == "standalone":
        url = probegen.report(
            probe_set, standalone=True, examples=9, out=tmp_path / "r.html"
        ).as_uri()
    params = {"at": "cases", "condition": "with-chat", "probe": "masked-number"}
    if browser == "chromium":
        page = request.getfixturevalue("open_page")(url, **params)
        evaluate_script, click_point = page.evaluate, page.mouse.click
    else:
        firefox = request.getfixturevalue("firefox")
        firefox.navigate(url)
        firefox.navigate(f"{url}#{urlencode(params)}")

        def evaluate_script(script):
            return firefox.execute_script(f"return {script}", sandbox=None)

        def click_point(x, y):
            firefox.actions.sequence("pointer", "mouse").pointer_move(x, y).click().perform()

    for index, fraction in enumerate((0.5, 0.2)):
        audio, wave = (
            f"document.querySelectorAll('{name}')[{index}]" for name in ("audio", ".wave")
        )
        evaluate_script(f"{wave}.scrollIntoView({{block: 'center'}})")
        record_start_time = "({target: a}) => a.paused || (a.first ??= a.currentTime)"
        evaluate_script(f"{audio}.addEventListener('timeupdate', {record_start_time})")
        box = evaluate_script(f"{wave}.getBoundingClientRect().toJSON()")
        click_point(round(box["x"] + fraction * box["width"]), round(box["y"] + 20))
        deadline = time.monotonic() + 20
        while not evaluate_script(f"{audio}.currentTime > {audio}.first + 0.1"):
            assert time.monotonic() < deadline, (
                f"Playback of clip {index} did not start within 20 s."
            )
        assert evaluate_script(f"{audio}.first / {audio}.duration") == pytest.approx(
            fraction, abs=0.06
        )
    assert (
        evaluate_script("[...document.querySelectorAll('audio')].filter(a => !a.paused).length")
        == 1
    )


def test_keyboard_focuses_new_cases_and_starts_playback(open_page, probe_set):
    page = open_page(probe_set / "report.html", at="cases")
    page.locator("#more").press("Enter")
    assert page.locator(".case").nth(8).evaluate("card => card === document.activeElement")
    names = page.locator("audio").evaluate_all("nodes => nodes.map(a => a.ariaLabel)")
    assert all(re.match(r"Clip .*corpus-\d+.*, \w+", name) for name in names)
    page.locator(".case:has(.decision)").first.focus()
    page.keyboard.press("l")
    page.wait_for_function("() => !document.activeElement.querySelector('audio').paused")


def test_missing_audio_shows_notice(open_page, probe_set, tmp_path):
    page = open_page(shutil.copyfile(probe_set / "report.html", tmp_path / "report.html"))
    page.locator("audio").first.wait_for(state="detached")
    assert "must be next to this page" in page.locator(".no-audio").first.inner_text()


def test_standalone_report_references_no_external_file(open_page, probe_set, tmp_path):
    report_path = probegen.report(
        probe_set, standalone=True, examples=2, out=tmp_path / "report.html"
    )
    page = open_page(report_path, shown=99)
    assert len({text.split()[1] for text in get_card_descriptions(page)}) == 2
    assert str(probe_set.parent) not in report_path.read_text()
    text = page.locator("main").inner_text()
    assert "holds 2 of the 11 clips" in text and not re.search(r"\.(jsonl|csv)", text)


@pytest.mark.parametrize(
    "size", [PHONE_VIEWPORT, {"width": 1280, "height": 800}], ids=["phone", "desktop"]
)
def test_layout_fits_viewport_without_label_overlap(open_page, leaderboard, probe_set, size):
    for directory in (probe_set, leaderboard.directory):
        page = open_page(directory / "report.html", options={"viewport": size})
        page.evaluate("document.querySelectorAll('details[id]').forEach(node => node.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        for plot in page.locator("figure svg:visible").all():
            boxes = plot.locator("text").evaluate_all(
                "nodes => nodes.map(t => t.getBoundingClientRect().toJSON())"
            )
            assert all(box["height"] >= 11 or box["width"] >= 11 for box in boxes)
            assert all(box["left"] >= 0 and box["right"] <= size["width"] for box in boxes)
            for a, b in combinations(boxes, 2):
                x_overlap = min(a["right"], b["right"]) - max(a["left"], b["left"])
                y_overlap = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
                assert x_overlap <= 0 or y_overlap < 0.3 * min(a["height"], b["height"])
    labels = "".join(page.locator("figure svg:visible").first.locator("text").all_text_contents())
    assert all(row.model in labels for row in leaderboard.models)


def test_switch_rate_plot_shows_per_model_chance_level(leaderboard):
    levels = {
        row["chance"]
        for row in read_jsonl(leaderboard.directory / "cases.jsonl")
        if "chance" in row
    }
    assert len(levels) > 10 and 0 <= min(levels) < max(levels) <= 0.75
    assert "Chance: " in next(leaderboard.directory.glob("plots/switch_rate*")).read_text()


def test_theme_follows_system_preference_and_toggle(open_page, probe_set):
    def is_dark(page):
        color = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", color)[0]) < 60

    assert not is_dark(open_page(probe_set / "report.html"))
    page = open_page(probe_set / "report.html", options={"color_scheme": "dark"})
    assert is_dark(page)
    assert page.locator("figure text").first.evaluate("t => getComputedStyle(t).fill") > "rgb(150"
    page.click("#theme")
    page.reload()
    assert not is_dark(page)


def test_report_renders_single_prediction_file_and_stored_probe_set(open_page, tmp_path):
    row = {"id": "a", "text": "Mr Baker left", "pred_text": "Mister Baker left"}
    probegen.score(write_jsonl(tmp_path / "m.jsonl", [row]), tmp_path / "out")
    page = open_page(tmp_path / "out/report.html")
    assert (page.locator("mark").all_inner_texts(), page.locator("audio").count()) == (
        ["Mr", "Mister"],
        0,
    )
    probegen.score(
        directory := shutil.copytree(TESTS_DIRECTORY / "stored/format-1", tmp_path / "set")
    )
    assert get_listed_count(open_page(directory / "report.html"))
