import itertools
import sys
from pathlib import Path

import pytest

from warpband import InputError, bench
from warpband.bench import _peers

PEER = [sys.executable, Path(__file__).with_name("turbo_peer.py")]


def first_rows(count, *peers):
    rows = bench.run(blocks=["turbo"], peers=peers, seconds=0, scale=0.02, backend="cpu")
    return list(itertools.islice(rows, count))


def test_a_peer_is_checked_and_then_timed():
    batch, declined = first_rows(2, *([*PEER, name] for name in ("right", "inverted", "short")))
    (peer,) = batch.against
    assert (peer.name, peer.kind, peer.median_s) == ("right", "peer", 0.25)
    assert peer.ratio == pytest.approx(0.25 / batch.median_s)
    assert peer.details["frames"] == 41
    inverted, short = batch.notes
    assert inverted.startswith("inverted is left out: wrong result")
    assert f"{40 * 6144} bytes in place of {41 * 6144}" in short
    assert (declined.against, declined.notes) == ([], [])


def replying(*replies):
    return [sys.executable, "-uc", f"for reply in {replies!r}: input(); print(reply)"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "a program and its arguments"),
        ("'unclosed", "a program and its arguments"),
        ("no-such-program --fast", "'no-such-program' cannot be started"),
        ([sys.executable, "-c", "pass"], "ended without a reply"),
        (replying("Starting up"), "one line of JSON"),
        (replying("[1]"), "one line of JSON"),
        (replying('{"name": 5}'), "must give a name"),
        (replying('{"name": "\\u001b[2J"}'), "must give a name"),
    ],
)
def test_a_broken_peer_is_named(command, cause):
    with pytest.raises(InputError, match=cause):
        first_rows(1, command)


@pytest.mark.parametrize("times", ["[]", "[0]", "[NaN]", '["1"]', "[true]", "0.5", "[1e999]"])
def test_times_must_be_times(times):
    command = replying(f'{{"times_s": {times}}}')
    with _peers.Peer(command) as peer, pytest.raises(InputError, match="times above zero"):
        peer.times(0)


def test_a_silent_peer_is_given_up(monkeypatch):
    monkeypatch.setattr(_peers, "PATIENCE_S", 0.1)
    with pytest.raises(InputError, match="gave no reply"):
        first_rows(1, [sys.executable, "-c", "import sys; sys.stdin.read()"])
