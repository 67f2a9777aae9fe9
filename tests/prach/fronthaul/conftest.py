import pytest

from fronthaul_support import pcap
from prach_support import SHORT
from warpband import prach


@pytest.fixture
def read(tmp_path):
    """A capture and its occasions, from packets or from a file's bytes."""
    pytest.importorskip("dpkt")

    def read(packets, config=SHORT, **settings):
        path = tmp_path / "capture.pcap"
        path.write_bytes(packets if isinstance(packets, bytes) else pcap(packets))
        capture = prach.Capture(path, config, **settings)
        return capture, list(capture)

    return read
