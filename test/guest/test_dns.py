import pytest
from hypothesis import given
from hypothesis import strategies as st

from guest.supervisor.network import dns
from guest.supervisor.network.routes import Routes


class Relay:
    def __init__(self):
        self.listening, self.refused = {}, []

    def listen(self, service, port, address):
        self.listening[address, port] = service
        return address, port

    def stop_listening(self, key):
        del self.listening[key]

    def report_refusal(self, target):
        self.refused.append(target)


def query(name):
    labels = b"".join(bytes([len(label)]) + label for label in name.split(b"."))
    return b"id\1\0\0\1" + bytes(6) + labels + b"\0\0\1\0\1"


def routes():
    relay = Relay()
    made = Routes(relay)
    made.allow([{"host": "corp.example", "wildcard": True, "ports": [5432]}])
    return made, relay


@given(
    st.sampled_from([b"", b"id\1\0\0\1" + bytes(6), b"pymcp wants "]),
    st.binary(max_size=40),
    st.sampled_from([b"", b" 80", b"\0\0\1\0\1"]),
)
def test_any_datagram_opens_nothing_and_reports_only_plain_targets(head, middle, tail):
    made, relay = routes()
    made.hear(head + middle + tail)
    assert not relay.listening
    assert all(set(target) <= set("abcdefghijklmnopqrstuvwxyz0123456789-_.:[]") for target in relay.refused)


def test_an_allowed_name_gets_an_address_and_the_oldest_gives_way():
    made, relay = routes()
    for number in range(300):
        address = ".".join(map(str, made.hear(query(b"DB%d.corp.example" % number))[-4:]))
        assert relay.listening[address, 5432] == f"tcp db{number}.corp.example:5432"
    assert len(relay.listening) == 100


@pytest.mark.parametrize("name", [b"corp.example", b"evilcorp.example", b"a b.corp.example"])
def test_there_is_no_other_name(name):
    made, relay = routes()
    assert made.hear(query(name))[3] & 15 == 3
    assert dns.Query(query(name)).type == dns.A
    assert not relay.listening
