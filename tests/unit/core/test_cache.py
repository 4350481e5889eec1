import time

from ansible_collections.muster.kube.plugins.module_utils._cache import surplus

DAY = 86400


def test_folders_go_when_they_are_stale_or_do_not_fit_but_never_on_the_day_of_their_use(tmp_path):
    last_used = {}
    for days_ago in (0, 2, 3, 40):
        folder = tmp_path / str(days_ago)
        (folder / "inner").mkdir(parents=True)
        (folder / "inner/file").write_bytes(bytes(100))
        last_used[folder] = time.time() - days_ago * DAY

    def gone(*limits):
        return [entry.name for entry in surplus(last_used, *limits)]

    assert (gone(400), gone(400, 30 * DAY), gone(200), gone(0)) == ([], ["40"], ["3", "40"], ["2", "3", "40"])
