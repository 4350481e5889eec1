from ansible_collections.muster.kube.plugins.plugin_utils._paths import locate, place_for


def test_a_relative_path_is_found_beside_the_inventory_then_in_its_parent_then_by_the_playbook(tmp_path):
    places = [tmp_path / "site/inventory", tmp_path / "site", tmp_path / "playbooks/files", tmp_path / "playbooks"]
    for place in places:
        place.mkdir(parents=True, exist_ok=True)
        (place / "an image.tar").touch()
    task_vars = {"ansible_inventory_sources": [str(places[0]), "a,b"], "ansible_search_path": [str(places[3])]}
    for place in places:
        assert locate("an image.tar", task_vars) == place / "an image.tar"
        (place / "an image.tar").unlink()
    assert locate("an image.tar", task_vars) is None


def test_with_no_inventory_file_a_clusters_keys_stay_out_of_the_collection(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task_vars = {"ansible_inventory_sources": ["a,b"], "ansible_search_path": [str(tmp_path / "collection/playbooks")]}
    assert place_for(".muster/prod/backups", task_vars) == tmp_path / ".muster/prod/backups"
