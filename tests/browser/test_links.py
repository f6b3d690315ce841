import http.client
import re
import shutil
import subprocess
import time

import pytest
from playwright.sync_api import expect

from bench.compare.snapshot import freeze
from bench.core.paths import ROOT
from bench.export.markup import to_html
from bench.store import links
from benchmarks.harness import eventually, free_port
from tests.browser.conftest import PHONE, enter, figures, go_to, open_tab, press
from tests.helpers import fully_priced, reported

pytestmark = pytest.mark.browser
HOSTILE = "$5 vs $6, 5~9~1 ![x](http://img.invalid/x) <b>bold</b> :smile:"
OPERATOR_PAGES = ("", "shortlist", "budget", "fit", "leaderboard", "library", "import", "share")


def test_a_link_opens_after_a_restart_on_a_phone_with_the_same_figures(app, visit, db):
    page = visit(app.start().url + "/?a=api-1-mistral-7b&b=api-1-gemma-2-9b&peak_rps=70")
    expect(figures(page).nth(2)).to_have_text("£491")
    before = figures(page).all_inner_texts()
    open_tab(page, "Share")
    expect(page.get_by_text("works only on this machine")).to_be_visible()
    enter(page, "Title", HOSTILE)
    enter(page, "Note for readers", "Pending `the` quote.")
    page.get_by_role("button", name="Make a link").dblclick(delay=60)
    url = page.get_by_test_id("stCode").first.inner_text()
    go_to(page, "Library")
    open_tab(page, "Links")
    expect(
        page.get_by_text(re.compile(r"^Mistral 7B vs Gemma 2 9B · .* \d\d:\d\d UTC"))
    ).to_have_count(1)
    assert url.startswith(f"{app.url}/report?link=")
    app.stop()
    with db.conn:
        db.execute("DELETE FROM runs")

    app.start("--public-url", app.url)
    phone = visit(url, PHONE)
    expect(figures(phone)).to_have_text(before)
    expect(phone).to_have_title(HOSTILE)
    expect(phone.locator(".su-title").first).to_have_text(HOSTILE)
    expect(phone.locator(".su-headline")).to_be_in_viewport()
    expect(phone.locator(".su-brief + .su-quote")).to_have_text("NotePending `the` quote.")
    expect(phone.locator(".su-reason")).to_contain_text("what a vendor's article claims")
    assert phone.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")

    phone.get_by_text("Try other numbers").click()
    enter(phone, "Peak traffic (req/s), exact", 10)
    expect(figures(phone).nth(2)).to_have_text("£123")
    passed_on = visit(phone.url, PHONE)
    expect(passed_on.locator(".su-brief .su-warning")).to_contain_text(
        "You have changed the assumptions"
    )
    expect(passed_on.locator(".su-quote")).to_contain_text("The author's note on the original")
    expect(figures(passed_on).nth(2)).to_have_text("£123")
    passed_on.get_by_role("button", name="Back to the original").click()
    expect(figures(passed_on)).to_have_text(before)
    press(passed_on, "Download as a file")
    with passed_on.expect_download() as download:
        passed_on.get_by_role("button", name="Markdown").click()
    assert "£491" in download.value.path().read_text()

    links.revoke_link(db, url.partition("=")[2])
    downloads = []
    passed_on.on("download", downloads.append)
    passed_on.get_by_role("button", name="CSV").click()
    expect(passed_on.get_by_text(re.compile("Failed|revoked"))).to_be_visible()
    assert downloads == []
    log = app.log.read_text()  # where Streamlit reports the refusal, and nothing else
    causes = re.findall(r"^[\w.]+(?:Error|Exception): .*", log, re.MULTILINE)
    assert {"This link has been revoked" in cause for cause in causes} == {True}
    app.log.write_text("")
    phone.reload()
    expect(phone.get_by_text("has been revoked")).to_be_visible()
    expect(visit(app.url + "/report?link=nonsense").get_by_text("no such link")).to_be_visible()


def is_locked(page):
    expect(page.get_by_text("This page is for operators")).to_be_visible()
    main = page.get_by_test_id("stMain")
    return main.locator("button, input, .su-card").count() == 0


def test_a_viewer_reaches_no_operator_page_until_signed_in(app, visit):
    app.start("--public-url", app.url)
    page = visit(app.url + "/measure")  # a deep link as the very first request
    for path in ("measure", *OPERATOR_PAGES):
        page.goto(f"{app.url}/{path}")
        assert is_locked(page)
    page.goto(f"{app.url}/budget?peak_rps=70")
    page.get_by_role("link", name="Sign in").click()
    page.get_by_label("Operator token").fill("wrong")
    started = time.monotonic()
    page.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    assert time.monotonic() - started >= 1
    page.get_by_label("Operator token").fill(re.search(r"sign-in: (\S+)", app.log.read_text())[1])
    page.get_by_role("button").click()
    expect(page.locator(".su-reason")).to_contain_text("Mistral 7B needs 12 servers")
    page.get_by_role("link", name="Sign out").click()
    page.goto(f"{app.url}/budget")
    assert is_locked(page)


def test_foreign_hosts_and_origins_are_refused(app):
    app.start()
    for headers in ({"Host": "foreign.invalid"}, {"Origin": "http://foreign.invalid"}):
        connection = http.client.HTTPConnection("127.0.0.1", app.port)
        connection.request("GET", "/", headers=headers)
        assert connection.getresponse().status == 403
        connection.close()


@pytest.fixture
def nginx(need, app, tmp_path):
    """The server block of docs/sharing.md, on loopback with a throwaway certificate."""
    executable = need(shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "nginx")
    port, block = (
        free_port(),
        re.search(r"```nginx\n(.*?)```", (ROOT / "docs" / "sharing.md").read_text(), re.S)[1],
    )
    for written, here in (
        ("443", f"127.0.0.1:{port}"),
        (":8501", f":{app.port}"),
        ("/etc/ssl/sizeup", str(tmp_path)),
    ):
        block = block.replace(written, here)
    certificate = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=localhost",
    ]
    subprocess.run(
        [*certificate, "-keyout", "key.pem", "-out", "cert.pem"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    scratch = "".join(
        f"{kind}_temp_path {tmp_path};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; "
        f"events {{}} http {{ {scratch} {block} }}"
    )
    process = subprocess.Popen(
        [executable, "-e", tmp_path / "nginx.log", "-c", tmp_path / "nginx.conf"]
    )
    eventually((tmp_path / "pid").exists)
    yield f"https://localhost:{port}"
    process.kill()
    process.wait()


def test_behind_nginx_with_tls_a_visitor_is_a_viewer_and_links_work(
    nginx, app, visit, cli, monkeypatch
):
    app.start()
    assert is_locked(visit(nginx, ignore_https_errors=True))  # even with no public URL
    app.stop()
    monkeypatch.setenv("SIZEUP_OPERATOR_TOKEN", "a-token-of-16-letters")
    app.start("--public-url", nginx)
    url = cli("compare", "api-1-mistral-7b", "api-1-gemma-2-9b", "--share", "--json").json["url"]
    assert url.startswith(nginx)
    page = visit(url, ignore_https_errors=True)
    expect(page.locator(".su-headline")).to_have_text("Choose Mistral 7B.")
    page.goto(nginx + "/sign-in")
    page.get_by_label("Operator token").fill("a-token-of-16-letters")
    page.get_by_role("button").click()
    expect(page.get_by_role("tab", name="Share")).to_be_visible()
    assert "a-token-of" not in app.log.read_text()


def test_the_html_report_draws_its_charts_offline_and_keeps_text_as_text(visit, tmp_path):
    path = tmp_path / "report.html"
    name = f"{HOSTILE} </script>"
    path.write_bytes(
        to_html(freeze(fully_priced(reported(name, 20, p99=200), reported("Other", 9, p99=250))))
    )
    page = visit(path.as_uri(), offline=True)
    expect(page.locator(".su-headline")).to_have_text(f"Choose {name}.")
    page.get_by_text("Engineering detail").click()
    expect(page.locator(".js-plotly-plot")).to_have_count(4)
    expect(page.locator(".legendtext").first).to_have_text(name)
    assert page.pdf().startswith(b"%PDF")
