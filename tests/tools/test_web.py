"""The web tools, against mocks on loopback ports."""

import pytest
from harnessing import answers, offered, settings
from mock_model import MockModel, Raw, call

from dsh_notebook.tools.fetching import is_public

PAGE = "<title>Rain</title><script>no()</script><p>Wet &amp; <a href='/more'>cold</a> 雨</p>"


@pytest.fixture
def site():
    visits = []
    html = Raw(PAGE, headers={"Content-Type": "text/html"})
    hits = {"results": [{"title": "Rain", "url": "https://example.org/", "content": "Wet."}]}
    with MockModel(pages={"/": lambda _: visits.append(1) or html, "/search": hits}) as server:
        server.visits = visits
        yield server


def test_a_private_address_is_refused_unless_listed(model, site):
    urls = [site.root, f"http://localhost:{site.port}/"]
    refusals = answers(model, *(call("web_fetch", url=url) for url in urls), access="full")
    assert all("private address" in refusal for refusal in refusals)
    assert not site.visits
    settings(web={"allowedHosts": [f"127.0.0.1:{site.port}"]})
    page, missing, odd = answers(
        model,
        *(call("web_fetch", url=url) for url in (site.root, f"{site.root}/雨 x", "rain")),
        access="full",
    )
    assert page == "Rain\nWet & cold (/more) 雨"
    assert "404" in missing
    assert "http://" in odd


def test_a_redirect_is_vetted_too(model, site):
    with MockModel(pages={"/": Raw("", 302, {"Location": site.root})}) as listed:
        settings(web={"allowedHosts": [f"127.0.0.1:{listed.port}"]})
        assert "private" in answers(model, call("web_fetch", url=listed.root), access="full")[0]
        assert not site.visits
        settings(web={"allowedHosts": ["127.0.0.1"]})
        assert "Wet" in answers(model, call("web_fetch", url=listed.root), access="full")[0]


def test_search_needs_an_address_and_full_access(model, site):
    search = call("web_search", queries=["rain"])
    assert "does not exist" in answers(model, search, access="full")[0]
    settings(web={"searxngUrl": site.root})
    assert answers(model, search, access="full") == ["Rain\nhttps://example.org/\nWet."]
    answers(model, search)
    assert not any(name.startswith("web") for name in offered(model.requests[-1]))


def test_which_addresses_are_public():
    private = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 224.0.0.1"
    private += " :: ::1 fe80::1 fd00::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    assert not any(map(is_public, private.split()))
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"]))
