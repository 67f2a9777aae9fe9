import numpy as np
import pytest

from warpband.service import _layout as layout
from warpband.service import _poll as poll


@pytest.mark.kernels
def test_each_request_is_taken_once_and_answered_with_its_ticket():
    channels = np.zeros((3, layout.REQUEST_AT // 8 + poll.REQUEST_WORDS + 64), np.int64)
    requests = channels[:, layout.REQUEST_AT // 8 :][:, : poll.REQUEST_WORDS]
    requests[:] = np.arange(requests.size).reshape(requests.shape)
    channels[:, layout.SUBMITTED // 8] = 7, 0, 9
    state = np.zeros(poll.ROWS + 3 * poll.ROW_SIZE, np.int64)
    state[[poll.CHANNELS, poll.CHORES_AT_NS]] = 3, 2**62
    state[poll.ROWS + poll.ADDRESS :: poll.ROW_SIZE] = [row.ctypes.data for row in channels]
    for answered, asking in (poll.NONE, 2), (2, 0):
        assert poll.step(state, answered) == asking
        np.testing.assert_array_equal(state[: poll.REQUEST_WORDS], requests[asking])
    assert poll.step(state, 0) == poll.IDLE
    assert channels[:, layout.ANSWERED // 8].tolist() == [7, 0, 9]
