import signal
import threading
import time

import pytest

from keras_pcs.storage import background


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_while_waiting_does_not_forget_the_write(tmp_path):
    started, done = threading.Event(), []

    def work():
        started.set()
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.2)
        done.append(True)

    def wait():
        background.start_write(tmp_path, work)
        started.wait()
        background.finish_write(tmp_path)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            wait()
    finally:
        signal.signal(signal.SIGINT, earlier)
    background.finish_write(tmp_path)
    assert done == [True]


def test_without_threads_the_write_is_done_in_place(tmp_path, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    done = []
    monkeypatch.setattr(threading.Thread, "start", refuse)
    background.start_write(tmp_path, lambda: done.append(True))
    assert done == [True]
