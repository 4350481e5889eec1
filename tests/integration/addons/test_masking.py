import json

from support.addons import config_map, deployment, write


def test_a_diff_shows_no_password_of_a_workload_or_a_config_text_old_or_new(addon, name, tmp_path):
    def manifest(mark):
        shop = deployment(name, "default", replicas=0)
        variables = {"DB_PASSWORD": f"{mark}-env", "DB": f"postgres://shop:{mark}-url@db/shop", "COLOUR": "green"}
        shop["spec"]["template"]["spec"]["containers"][0].update(
            env=[{"name": key, "value": value} for key, value in variables.items()],
            args=[f"--db-password={mark}-flag", "--api-token", f"{mark}-word"],
        )
        settings = config_map(name, "default", ini=f"[db]\nhost = db\npassword = {mark}-text\n")
        return write(tmp_path / "shop.yml", shop, settings)

    results = [addon(manifest=manifest(mark), wait=False) for mark in ("hunter1", "hunter2")]
    results.append(addon(state="absent", wait=False))
    assert [len(result["diff"]) for result in results] == [2, 2, 2]
    shown = json.dumps(results)
    assert "hunter" not in shown
    for words in ("value: green", "postgres://shop:********@db/shop", "host = db", "A masked value changes"):
        assert words in shown
