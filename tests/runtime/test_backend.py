import logging
import sys
import types

import pytest

import warpband
from warpband._runtime import backend
from warpband._runtime.cpu import threads
from warpband._runtime.cuda import probe


@pytest.fixture
def no_gpu(monkeypatch):
    status = probe.Status(reason="it is unplugged", remedy="Plug it in.")
    monkeypatch.setattr(backend, "probe", lambda device: status)
    monkeypatch.delenv("WARPBAND_BACKEND", raising=False)
    backend._log_once.cache_clear()


def test_auto_falls_back_and_says_why_once(no_gpu, caplog):
    with caplog.at_level(logging.INFO, "warpband"):
        assert [backend.place().backend for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.messages == ["using the cpu back end: it is unplugged. Plug it in."]


def test_cuda_without_a_gpu_names_the_remedy(no_gpu):
    with pytest.raises(warpband.BackendError, match=r"unplugged\. Plug it in"):
        backend.place("cuda")


def test_the_environment_decides_what_is_left_out(no_gpu, monkeypatch):
    monkeypatch.setenv("WARPBAND_BACKEND", "Reference")
    monkeypatch.setenv("WARPBAND_THREADS", "3")
    assert backend.place() == backend.Placement("reference", 3)
    assert backend.place("cpu", 5) == backend.Placement("cpu", 5)
    monkeypatch.setenv("WARPBAND_THREADS", "many")
    with pytest.raises(warpband.InputError, match=r"WARPBAND_THREADS .* got 'many'"):
        backend.place()


@pytest.mark.parametrize(
    ("driver", "words"),
    [
        (0, "no NVIDIA driver"),
        (11_040, "only CUDA 11.4"),
        (12_040, "[cuda12]"),
        (13_000, "[cuda13]"),
    ],
)
def test_the_remedy_follows_the_driver(monkeypatch, driver, words):
    monkeypatch.setattr(probe, "driver_version", lambda: driver)
    monkeypatch.setitem(sys.modules, "cupy", None)
    status = probe._diagnose(ImportError())
    assert words in f"{status.reason} {status.remedy}"


def test_a_full_gpu_is_not_blamed_on_the_installation(monkeypatch):
    monkeypatch.setattr(probe, "driver_version", lambda: 13_000)
    monkeypatch.setattr(probe.importlib.util, "find_spec", lambda name: object())
    status = probe._diagnose(RuntimeError("cudaErrorMemoryAllocation: out of memory"))
    assert "memory is full" in status.reason
    assert "nvidia-smi" in status.remedy


def test_an_old_card_is_not_used(monkeypatch):
    class Device:
        id = 0
        __init__ = __exit__ = lambda *_: None

        def __enter__(self):
            return self

    facts = {"name": b"GTX 1080", "major": 6, "minor": 1}
    runtime = types.SimpleNamespace(getDeviceCount=lambda: 1, getDeviceProperties=lambda _: facts)
    cuda = types.SimpleNamespace(runtime=runtime, Device=Device)
    monkeypatch.setattr(probe, "cp", types.SimpleNamespace(cuda=cuda))
    assert "6.1, below the minimum of 7.5" in probe._try_gpu(None).reason
    assert "no GPU number 1" in probe._try_gpu(1).reason


@pytest.mark.parametrize(("count", "grain"), [(0, 1), (5, 8), (1000, 7)])
def test_split_covers_every_item_once(count, grain):
    ranges = []
    threads.split(lambda worker, a, b: ranges.append((a, b, worker)), count, 3, grain)
    assert [i for a, b, _ in sorted(ranges) for i in range(a, b)] == list(range(count))
    assert all(a % grain == 0 and worker < 3 for a, _, worker in ranges)
