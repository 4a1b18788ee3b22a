import json
import subprocess
import sys

import pytest

from tests.log.kurrentdb.stand_in import Lost
from tests.release.freeze import thaw
from tests.release.frozen import OPEN, FrozenStore, check_whole


class TestFrozenStreams(FrozenStore):
    log = "kurrentdb"

    @pytest.fixture
    def location(self, format, stand_in):
        stand_in.load(thaw(format, "kurrentdb.jsonl").decode())
        return f"{stand_in.url}&replica=:memory:"


@pytest.mark.parametrize("moment", ["before_append", "after_append"])
def test_a_killed_upgrade_is_finished_by_the_next_opening(stand_in, tmp_path, moment):
    def kill(stream, events):
        setattr(stand_in, moment, lambda stream, events: None)
        opener.kill()
        raise Lost

    stand_in.load(thaw("1", "kurrentdb.jsonl").decode())
    setattr(stand_in, moment, kill)
    location = f"{stand_in.url}&replica={tmp_path}"
    with subprocess.Popen([sys.executable, "-c", OPEN, location]) as opener:
        assert opener.wait() < 0

    check_whole(location, "kurrentdb")
    about = [json.loads(event.data) for event in stand_in.all if event.metadata["type"] == "StoreCreated"]
    assert [(each["identity"], each["format"]) for each in about] == [(about[0]["identity"], n) for n in (1, 2)]
