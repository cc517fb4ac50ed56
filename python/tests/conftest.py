import signal

import pytest

# A shell starts background jobs with Ctrl-C ignored, and some tests wait for it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
