import pytest

from occam_pymc import memory


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "2000000000"}),
        ("0::/jobs/7", {"jobs/7/memory.max": "max", "jobs/memory.max": "2000000000"}),
        ("5:cpu:/\n4:memory:/docker/ab", {"memory/memory.limit_in_bytes": "2000000000"}),
    ],
)
def test_a_containers_cap_on_memory_is_seen(membership, files, tmp_path, monkeypatch):
    for name, text in {"own": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    memory.check_memory(1e9, "The draws", "")
    with pytest.raises(ValueError, match=r"3\.0 GB.* has 2\.0 GB"):
        memory.check_memory(3e9, "The draws", "")
