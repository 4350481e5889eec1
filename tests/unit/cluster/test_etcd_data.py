"""The cluster scenario shows the same with a real etcd, in `make test-full`."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane.etcd_data import has_etcd_data

METADATA, ENTRY, STATE, CHECKSUM, SNAPSHOT = range(1, 6)
HEADER = (CHECKSUM, METADATA, SNAPSHOT)


def record(kind):
    return (5).to_bytes(7, "little") + b"\x83" + bytes([8, kind, 16, 8, 2]) + bytes(3)


@pytest.mark.parametrize(
    ("records", "database", "others", "has_data"),
    [
        (HEADER, 28672, [], False),
        ((*HEADER, STATE), 28672, [], False),
        ((*HEADER, STATE, ENTRY), 28672, [], True),
        (HEADER, 500_000, [], True),
        (HEADER, 28672, ["0000000000000002-0000000000002711.snap"], True),
    ],
)
def test_only_an_empty_log_beside_an_empty_database_is_no_data(tmp_path, records, database, others, has_data):
    assert not has_etcd_data(str(tmp_path))
    files = {f"wal/{0:016}-{0:016}.wal": b"".join(map(record, records)) + bytes(64), "snap/db": bytes(database)}
    for name, content in {**files, **{f"snap/{name}": b"" for name in others}}.items():
        (tmp_path / "member" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "member" / name).write_bytes(content)
    assert has_etcd_data(str(tmp_path)) == has_data
