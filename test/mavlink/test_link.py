"""Endpoints, signing, and who may command."""

import hashlib
import logging
import os
import socket

import numpy as np
import pytest
from bridge_support import ACCEPTED, REQUEST, STOP, start  # noqa: F401
from mavlink_support import CAMERA, STATION, Peer, eventually, free_port, mavlink, peer  # noqa: F401

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.mavlink.bridge import Bridge, BridgeSettings
from siamfcpp_ros.mavlink.link import Link, read_key

KEY = hashlib.sha256(b"open sesame").digest()


def test_with_a_key_it_signs_and_obeys_only_what_is_signed_once(start, peer, caplog):
    peer.connection.setup_signing(KEY, link_id=0)
    companion, mav = start(key=KEY), peer.speaking_as(STATION)
    companion.run(0.1)
    assert peer.heard("HEARTBEAT")[0].get_signed()

    def packet(key, ahead=0):
        other = mavlink.MAVLink(None, *STATION)
        other.signing.secret_key, other.signing.sign_outgoing = key, key is not None
        other.signing.timestamp = mav.signing.timestamp + ahead
        return other.command_long_encode(*CAMERA, STOP, 0, *[0] * 7).pack(other)

    for wrong in packet(None), packet(bytes(32), ahead=10**9):
        peer.connection.write(wrong)
    companion.settle()
    assert not companion.asked and "another key" in caplog.text
    signed = packet(KEY)
    for _ in range(2):
        peer.connection.write(signed)
        companion.settle()
        companion.answers[-1](True, "")
    assert companion.asked == [None]


@pytest.mark.parametrize("text", ["open sesame", "\ufeffopen sesame\r\n\r\n", f" {KEY.hex().upper()}\n"])
def test_a_key_is_a_passphrase_or_hexadecimal(tmp_path, text):
    (tmp_path / "key").write_text(text, encoding="utf-8")
    assert read_key(tmp_path / "key") == KEY


@pytest.mark.parametrize("content", [None, b"", b"\n", b"title\nsecret", b"\xff\xfe"])
def test_a_key_that_cannot_be_read_never_means_no_signing(tmp_path, content):
    if content is not None:
        (tmp_path / "key").write_bytes(content)
    with pytest.raises(UserError, match="signing key"):
        read_key(tmp_path / "key")


@pytest.mark.parametrize("endpoint", ["", "14550", "udp:127.0.0.1", "udpin:127.0.0.1:70000", "flight.tlog"])
def test_an_endpoint_is_named_in_full(endpoint):
    with pytest.raises(UserError, match="udpin:ADDRESS:PORT"):
        Link(endpoint, *CAMERA)


def test_line_noise_is_passed_over(start, peer):
    companion = start()
    random = np.random.default_rng(0)
    for _ in range(30):
        peer.connection.write(random.bytes(random.integers(1, 300)))
    peer.connection.write(bytes(300))
    assert companion.command(REQUEST, 259) == [ACCEPTED] and not companion.asked


def heartbeat():
    mav = mavlink.MAVLink(None, *STATION)
    return mav.heartbeat_encode(6, 8, 0, 0, 4).pack(mav)


def test_udpin_answers_whoever_calls():
    port = free_port()
    link, caller = Link(f"udpin:127.0.0.1:{port}", *CAMERA), Peer(f"udpout:127.0.0.1:{port}")
    link.keep_open()
    caller.connection.write(heartbeat())
    eventually(link.receive)
    link.say("hello")
    assert eventually(lambda: caller.heard("STATUSTEXT"))[0].text == "hello"
    link.close()
    caller.connection.close()


def test_tcp_is_opened_when_it_appears_and_again_when_it_drops(caplog):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        link = Link(f"tcp:127.0.0.1:{server.getsockname()[1]}", *CAMERA)
        assert not link.receive() and "is not open" in caplog.text
        server.listen()
        server.setblocking(False)

        def accepted():
            link.receive()
            try:
                return server.accept()[0]
            except BlockingIOError:
                return None

        for _ in range(2):
            with eventually(accepted) as connection:
                connection.send(heartbeat())
                assert eventually(link.receive)[0].get_type() == "HEARTBEAT"
        link.close()


def test_a_serial_port_works_both_ways():
    pytest.importorskip("serial")
    ours, theirs = os.openpty()
    link = Link(f"{os.ttyname(theirs)},57600", *CAMERA)
    link.keep_open()
    os.write(ours, heartbeat())
    assert eventually(link.receive)[0].get_type() == "HEARTBEAT"
    link.say("hello")
    assert mavlink.MAVLink(None).parse_buffer(os.read(ours, 100))[0].text == "hello"
    link.close()
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("address", ["0.0.0.0", "192.0.2.1", "companion.invalid"])
def test_listening_beyond_loopback_needs_a_key_or_the_users_word(address, caplog):
    endpoint = f"UDPin:{address}:14550"  # nothing is opened yet
    with pytest.raises(UserError, match="signing_key_file, or allow_unsigned"):
        Bridge(Link(endpoint, *CAMERA), None, BridgeSettings(), 0)
    Bridge(Link(endpoint, *CAMERA, KEY), None, BridgeSettings(), 0)
    assert "anyone who can reach" not in caplog.text
    Bridge(Link(endpoint, *CAMERA), None, BridgeSettings(allow_unsigned=True), 0)
    assert "anyone who can reach" in caplog.text


@pytest.mark.parametrize(("key", "words"), [(None, "signing is off"), (KEY, "signing is on")])
def test_the_log_says_whether_commands_must_be_signed(caplog, key, words):
    caplog.set_level(logging.INFO, "siamfcpp_ros")
    Bridge(Link(f"udpin:localhost:{free_port()}", *CAMERA, key), None, BridgeSettings(), 0)
    assert words in caplog.text


def test_udpout_hears_only_the_address_that_it_was_given(start, peer):
    companion = start()
    other = Peer("udpout:{}:{}".format(*next(iter(peer.connection.clients))))
    other.command(STOP)
    other.connection.close()
    assert companion.command(REQUEST, 259) == [ACCEPTED] and not companion.asked
