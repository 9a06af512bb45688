import threading
import time

import pytest

from lfrt.runtime.cpu_device import CpuDevice


def test_no_work_outlives_a_ctrl_c_that_falls_inside_submit(monkeypatch):
    device, started, finished = CpuDevice(2), threading.Event(), []
    submit = device._pool.submit

    def work(item):
        started.set()
        time.sleep(0.05)
        finished.append(item)

    def interrupted(*arguments):
        submit(*arguments)
        started.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(device._pool, "submit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        device.map(work, range(3))
    assert finished == [0]
