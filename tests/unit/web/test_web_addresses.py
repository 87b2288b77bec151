"""Pure: none of these addresses is ever contacted."""

from ipaddress import IPv6Address, ip_address

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.config.sections.web import Fetch
from clawbus_common.text.untrusted import untrusted
from clawbus_runner.web.addresses import is_listed, is_public, literal, may_be_public
from clawbus_runner.web.proxies import proxy_for

PRIVATE_BLOCKS = (
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 "
    "192.168.0.0/16 198.18.0.0/15 224.0.0.0/3"
)


def spellings(address):
    number, (a, b, c, d) = int(address), address.packed
    return [
        *(f"{address}", f"{address}.", f"{number}", f"{number:#x}", f"0{number:o}"),
        *(f"{a}.{number & 0xFFFFFF}", f"{a}.{b}.{c << 8 | d}", f"0{a:o}.{b:#x}.{c}.0{d:o}"),
        *(f"::ffff:{address}", f"64:ff9b::{address}", str(IPv6Address(0x2002 << 112 | number << 80))),
    ]


@given(st.sampled_from(PRIVATE_BLOCKS.split()).flatmap(lambda block: st.ip_addresses(network=block)))
def test_a_private_address_is_private_in_every_spelling(address):
    assert [host for host in spellings(address) if literal(host) is None or may_be_public(host)] == []


@given(st.ip_addresses(network="93.0.0.0/8"))
def test_a_public_address_is_public_in_every_spelling(address):
    assert all(map(may_be_public, spellings(address)))


def test_local_names_and_ipv6_ranges_are_not_public():
    local = ":: ::1 ::7f00:1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 2001::1 64:ff9b:1::1 localhost LocalHost. "
    local += "a.localhost nas printer.local db.internal router.lan %31%32%37.0.0.1 1.2.3.4.5 256.0.0.1"
    assert list(filter(may_be_public, local.split())) == []
    assert all(map(may_be_public, ["example.com", "12306.cn", "xn--fiqs8s.xn--fiqs8s", "2606:4700::1"]))


def test_the_usual_stand_in_ranges_count_by_default_and_no_home_network_does():
    def stands_in(text, **policy):
        return any(ip_address(text) in block for block in Fetch(ssrfPolicy=policy).stand_ins)

    for text in ("198.18.0.5", "198.19.255.1", "240.0.0.9", "fc00::5", "fdfe:dcba:9876::5"):
        assert stands_in(text) and not is_public(ip_address(text))
    assert not any(map(stands_in, ("192.168.1.1", "10.0.0.1", "100.64.0.1", "fd12::1")))
    assert not stands_in("198.18.0.5", allowRfc2544BenchmarkRange=False)
    assert stands_in("fd12::1", allowIpv6UniqueLocalRange=True)


@pytest.mark.parametrize(
    ("entry", "allowed", "refused"),
    [
        ("NAS.lan", "nas.lan.", "evil.nas.lan"),
        ("*.corp.example", "wiki.corp.example", "notcorp.example"),
        ("192.168.1.0/24", "192.168.1.7", "192.168.2.7"),
        ("[::1]:80", "::1", "::2"),
        ("10.0.0.1", "10.0.0.1", "10.0.0.1.example.com"),
    ],
)
def test_an_allowed_host_allows_no_other(entry, allowed, refused):
    assert is_listed(allowed, 80, [entry])
    assert not is_listed(refused, 80, [entry])


@pytest.mark.parametrize(
    ("url", "proxy"),
    [
        ("https://example.com", "http://secure:1"),
        ("http://example.com", "socks5://any:2"),
        ("https://www.baidu.com", None),
        ("https://notbaidu.com", "http://secure:1"),
        ("https://gov.cn", None),
        ("https://10.1.2.3", None),
        ("https://git.example:8443", None),
        ("https://git.example", "http://secure:1"),
        ("http://localhost:8888", None),
    ],
)
def test_the_proxy_follows_the_variables(url, proxy):
    environment = {
        "https_proxy": "secure:1",
        "ALL_PROXY": "socks5://any:2",
        "NO_PROXY": "baidu.com, .cn,10.0.0.0/8,,git.example:8443",
    }
    assert proxy_for(httpx2.URL(url), environment) == proxy


@given(st.text())
def test_a_page_that_quotes_its_own_earlier_marks_cannot_close_them(text):
    marked = untrusted(text + untrusted(text))
    assert marked.lower().count("untrusted-web-content") == 2
    assert marked.splitlines()[-1] != untrusted(text).splitlines()[-1]
    assert marked == untrusted(text + untrusted(text))
