import errno
import os
import resource
import signal

import pytest
import torch

from probreward.encoding import cache as module
from probreward.encoding.cache import FeatureCache, trim

ROWS = torch.randn(50, 7, generator=torch.manual_seed(0))
KEYS = [bytes([index]) + bytes(15) for index in range(50)]


def computed(cache, count=50):
    """Which rows had to be computed. Whichever they are, all must come back right."""
    asked = []
    found = cache.get(KEYS[:count], lambda rows: (asked.extend(rows), ROWS[rows])[1])
    assert torch.equal(found, ROWS[:count])
    return asked


def test_rows_are_computed_once_for_the_same_settings_and_kept_private(tmp_path):
    cache = FeatureCache(tmp_path, "a", 7)
    assert computed(cache, 20) == [*range(20)]
    assert computed(cache) == [*range(20, 50)]
    assert computed(FeatureCache(tmp_path, "a", 7)) == []
    assert len(computed(FeatureCache(tmp_path, "b", 7))) == 50
    assert not cache.held
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.rglob("*"))


@pytest.mark.parametrize("offset", [3, 20, 47], ids=["key", "values", "checksum"])
def test_a_damaged_entry_and_a_cut_one_cost_only_themselves(tmp_path, offset):
    computed(cache := FeatureCache(tmp_path, "a", 7))
    content = bytearray(cache.files[0].read_bytes())
    content[10 * cache.record.itemsize + offset] ^= 1
    cache.files[0].write_bytes(content[:-5])
    assert computed(FeatureCache(tmp_path, "a", 7)) == [10, 49]
    assert computed(FeatureCache(tmp_path, "a", 7)) == []


def test_a_file_that_vanishes_is_computed_again(tmp_path):
    computed(cache := FeatureCache(tmp_path, "a", 7), 20)
    cache.files[0].unlink()
    assert len(computed(cache)) == 50
    assert computed(cache) == []


def test_a_full_disk_loses_nothing_and_is_given_room_back(tmp_path, caplog):
    computed(cache := FeatureCache(tmp_path, "a", 7), 10)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        asked = computed(cache)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (len(asked), computed(cache)) == (40, [])
    assert os.strerror(errno.EFBIG) in caplog.text
    assert cache.files[0].stat().st_size < 1000


def test_a_place_that_cannot_be_used_leaves_rows_in_memory(tmp_path, caplog):
    (tmp_path / "file").touch()
    cache = FeatureCache(tmp_path / "file", "a", 7)
    assert (len(computed(cache)), computed(cache)) == (50, [])
    assert "stay in memory" in caplog.text


def test_trimming_removes_the_oldest_and_spares_what_is_in_use_or_not_ours(tmp_path, monkeypatch):
    caches = [FeatureCache(tmp_path, age, 7) for age in range(3)]
    for age, cache in enumerate(caches):
        computed(cache)
        os.utime(cache.folder, (1000 - age,) * 2)
    (tmp_path / "features-of-mine").mkdir()
    monkeypatch.setattr(module, "MAX_BYTES", 3000)
    trim(tmp_path, [caches[2].folder])
    assert {*tmp_path.iterdir()} == {
        caches[0].folder,
        caches[2].folder,
        tmp_path / "features-of-mine",
    }
