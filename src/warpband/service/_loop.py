"""The serving thread. Nothing that a client wrote is trusted, or read twice."""

import logging
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from warpband._runtime.errors import InputError
from warpband.service import _layout as layout
from warpband.service import _poll as poll
from warpband.service._cells import Cell, Cells, Identity, giving_way
from warpband.service._layout import Status
from warpband.service._segments import Bell, Channel, path_of

_CHORES_S = 1.0
_CHORES_GRACE_S = 0.25  # Above the longest PRACH period, so that chores follow an answer.
_REHEARSAL_GAP_S = 2e-4  # On a shared host, a polling core's caches go cold within a millisecond.
_LONG_REHEARSAL_S = 4e-4

_log = logging.getLogger("warpband.service")


class Loop:
    def __init__(
        self, bell: Bell, cells: Cells, settings: dict[str, Any], spin_s: float, core: int | None
    ) -> None:
        self._bell, self._cells, self._settings, self._spin_s = bell, cells, settings, spin_s
        allowed = os.sched_getaffinity(0)
        self._cores, others = allowed if core is None else {core}, allowed - {core} or allowed
        self._channels: list[Channel] = []
        self._state = np.zeros(poll.ROWS, np.int64)
        poll.step(self._state, poll.NONE)
        self._builder = ThreadPoolExecutor(1, "warpband-builder", _run_on, (others,))
        self._building: tuple[Identity, Future[Cell]] | None = None
        self._unbuildable: tuple[Identity, str] | None = None
        self._deferred: set[int] = set()
        self._asleep = self._stopping = False
        self._answered = self.refused = self._refusals_logged = 0
        self._refusal = ""
        self._latest: Cell | None = None
        self._busy_at = self._answered_by_then = -np.inf

    def open(self, name: str, clients: int) -> None:
        self._state = np.zeros(poll.ROWS + poll.ROW_SIZE * clients, np.int64)
        self._state[poll.CHANNELS] = clients
        for index in range(clients):
            self._channels.append(Channel(path_of(name, index)))
            self._row(index)[:] = self._channels[index].address, 0
        self._set_asleep(False)

    def stop(self) -> None:
        self._stopping = True
        self._alert()

    def close(self) -> None:
        for channel in self._channels:
            channel.close()
        self._channels.clear()
        self._builder.shutdown()
        self._log_refusals()
        self._cells.log(last=True)

    def run(self) -> None:
        _run_on(self._cores)
        state, step, channels = self._state, poll.step, self._channels
        request, known = state[: poll.REQUEST_WORDS].data.tobytes, self._cells.by_request.get
        put_answer, put_detection = layout.ANSWER.pack_into, layout.DETECTION.pack_into
        index, clock = poll.NONE, time.perf_counter
        while True:
            index = step(state, index)
            if index < 0:
                if self._stopping:
                    return
                if index == poll.IDLE:
                    self._idle()
                else:
                    self._chores()
                index = poll.NONE
                continue
            cell = known(request()) or self._admit(index, request())
            if cell is None:
                index = poll.NONE if index in self._deferred else index
                continue
            start, memory = clock(), channels[index].memory
            cell.input_bytes[:] = memory[cell.samples]
            detections, rssi_db = cell.detector.detect(cell.input)
            put_answer(memory, layout.ANSWER_AT, 0, len(detections), rssi_db, cell.max_delay_s)
            at = layout.DETECTIONS_AT
            for detection in detections:
                put_detection(memory, at, *detection)
                at += layout.DETECTION.size
            cell.latencies_s.append(clock() - start)
            cell.answered += 1
            self._latest = cell
            cell.last_used = self._answered = self._answered + 1
            if self._asleep:
                self._set_asleep(self._spin_s == 0)

    def _admit(self, index: int, request: bytes) -> Cell | None:
        """The cell of a request not seen before. Without one, it is refused or deferred."""
        self._deferred.discard(index)
        try:
            identity = layout.cell_of(request)
        except InputError as error:
            other = isinstance(error, layout.VersionError)
            self._refuse(index, Status.INCOMPATIBLE if other else Status.INVALID, str(error))
            return None
        if cell := self._cells.find(request, identity):
            return cell
        if self._unbuildable and self._unbuildable[0] == identity:
            self._refuse(index, Status.FAILED, self._unbuildable[1])
            return None
        self._deferred.add(index)
        if self._building is None:
            self._building = identity, self._builder.submit(self._build, identity)
            self._building[1].add_done_callback(lambda _: self._alert())
        return None

    def _build(self, identity: Identity) -> Cell:
        with giving_way():
            return Cell(*identity, self._settings)

    def _refuse(self, index: int, status: Status, reason: str) -> None:
        memory = self._channels[index].memory
        layout.ANSWER.pack_into(memory, layout.ANSWER_AT, status, 0, np.nan, 0)
        layout.ERROR.pack_into(memory, layout.ERROR_AT, reason.encode("ascii", "replace"))
        self.refused += 1
        self._refusal = f"on channel {index}: {reason}"

    def _idle(self) -> None:
        """Rehearse and poll on; or ask for the bell and poll once more; or sleep."""
        now = time.monotonic()
        if self._answered != self._answered_by_then:
            self._busy_at = now - self._state[poll.PATIENCE_NS] / 1e9
            self._answered_by_then = self._answered
        grace_s = 0 if self._asleep else _CHORES_GRACE_S
        if 1e9 * (now - grace_s) >= self._state[poll.CHORES_AT_NS]:
            self._chores()
        elif self._asleep:
            self._bell.wait(_CHORES_S)
        elif now - self._busy_at > self._spin_s:
            self._set_asleep(True)
        elif self._latest:
            self._latest.rehearse()
            self._poll_for(_gap_after(time.monotonic() - now))

    def _set_asleep(self, asleep: bool) -> None:
        if asleep != self._asleep:
            self._asleep = asleep
            for channel in self._channels:
                channel.memory[layout.ASLEEP] = asleep
        self._poll_for(0 if asleep else _REHEARSAL_GAP_S)

    def _poll_for(self, seconds: float) -> None:
        self._state[poll.PATIENCE_NS] = 1e9 * min(seconds, self._spin_s, _CHORES_S)

    def _alert(self) -> None:
        self._state[poll.ALERT] = 1
        self._bell.ring()

    def _chores(self) -> None:
        self._state[poll.ALERT] = 0
        self._unbuildable = None
        if self._building and self._building[1].done():
            self._finish_building(*self._building)
        self._bell.keep()
        for index, channel in enumerate(self._channels):
            if not channel.sound():
                _log.warning("channel %d was truncated, overwritten or removed; replaced", index)
                self._channels[index] = Channel(channel.path)
                self._row(index)[:] = self._channels[index].address, 0
                channel.close()
            self._channels[index].memory[layout.ASLEEP] = self._asleep
        self._log_refusals()
        self._cells.log()
        self._state[poll.CHORES_AT_NS] = time.monotonic_ns() + int(1e9 * _CHORES_S)

    def _finish_building(self, identity: Identity, built: Future[Cell]) -> None:
        if error := built.exception():
            self._unbuildable = identity, f"the server cannot build this cell: {error}"
        else:
            self._cells.add(identity, built.result(), keep=False)
        for index in self._deferred:  # Whatever they ask by now is taken up again.
            self._row(index)[poll.SEEN] = 0
        self._building = None
        self._deferred.clear()

    def _log_refusals(self) -> None:
        if self.refused > self._refusals_logged:
            self._refusals_logged = self.refused
            _log.warning("refused=%d, the last %s", self.refused, self._refusal)

    def _row(self, index: int) -> Any:
        return self._state[poll.ROWS + poll.ROW_SIZE * index :][: poll.ROW_SIZE]


def _gap_after(rehearsal_s: float) -> float:
    """An occasion may have to wait for a rehearsal, so those get a bounded share of the time.

    For short ones it is generous: a cold rehearsal is slow, and a longer gap would keep it cold.
    """
    share = 0.2 if rehearsal_s < _LONG_REHEARSAL_S else 0.05
    return max(_REHEARSAL_GAP_S, rehearsal_s * (1 - share) / share)


def _run_on(cores: set[int]) -> None:
    os.sched_setaffinity(0, cores)  # Of the calling thread alone.
