"""Carries out the plan for a Kapsule pool. Every step can be repeated, so a rerun finishes a killed run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .. import _values as values
from .._clients.scaleway import Kapsule
from .._clients.scaleway_settings import resolve_settings
from .._clock import Deadline
from .._errors import InputError, MusterError
from .._module import Params, Reporter, Result
from . import wait
from .plan import GOING, KapsulePlan, empty_cluster_warnings, plan_pool, standing_in, writes_for
from .pool import Config, Object, describe, lineage, stands_for, successor_name
from .spec import WantedPool


def connect(params: Params, id_region: str | None, timeout: float, report: Reporter) -> Kapsule:
    settings = resolve_settings(params, id_region)
    report.secrets.add(settings.secret_key)
    return Kapsule(settings, Deadline(timeout), report.progress)


def reconcile(wanted: WantedPool, params: Params, check_mode: bool, report: Reporter) -> Result:
    """`params` holds the connection options."""
    api = connect(params, wanted.cluster.region, wanted.wait_timeout, report)
    try:
        pools = api.pools(wanted.cluster.uuid)
        for pool in pools:
            if pool["name"] == wanted.name and stands_for(pool):
                raise InputError("name", f"'{wanted.name}' replaced the pool '{stands_for(pool)}'. Use that name.")
        if wanted.present:
            return _present(api, wanted, pools, check_mode, report)
        return _absent(api, wanted, lineage(wanted.name, pools), check_mode, report)
    except MusterError as error:
        error.result["changed"] = api.wrote
        raise


def _absent(api: Kapsule, wanted: WantedPool, pools: Sequence[Object], check_mode: bool, report: Reporter) -> Result:
    living = [pool for pool in pools if pool["status"] not in GOING]
    if not check_mode:
        for pool in living:
            api.delete_pool(pool)
        for pool in pools if wanted.wait else ():
            wait.until_gone(api, pool, report.progress)
    return _result(wanted, ["delete"] if living else [], Config.of(living[0]) if living else None, None, None)


def _present(
    api: Kapsule, wanted: WantedPool, all_pools: Sequence[Object], check_mode: bool, report: Reporter
) -> Result:
    cluster = api.cluster(wanted.cluster.uuid)
    pools = lineage(wanted.name, all_pools)
    others = [pool for pool in all_pools if pool not in pools]
    plan = plan_pool(wanted, pools, cluster["version"], api.settings.default_zone)
    _check_kubelet_config(api, plan)
    for warning in (
        *plan.warnings,
        *empty_cluster_warnings(wanted.name, plan.after, others, cluster.get("type") or ""),
    ):
        report.warn(warning)
    if check_mode:
        return _result(wanted, plan.actions, plan.before, plan.after, _predicted(api, wanted, plan))
    if plan.actions:
        report.progress(f"pool {wanted.name}: {'; '.join(plan.actions)}")
    # A pool that is going still holds its name, and its successor must not shrink before it has gone.
    for going in (pool for pool in pools if pool["status"] in GOING):
        wait.until_gone(api, going, report.progress)
    if plan.retire:
        pool = _update(api, _replace(api, wanted, plan, report), plan.after)
    elif plan.keep:
        pool = _update(api, plan.keep, plan.after)
    else:
        pool = api.create_pool(wanted.cluster.uuid, {"name": wanted.name, **plan.after.as_api(None)})
    pool, nodes = wait.until_ready(api, pool, report.progress) if wanted.wait else (pool, api.nodes(pool))
    return _result(wanted, plan.actions, plan.before, plan.after, describe(pool, nodes))


def _update(api: Kapsule, pool: Object, after: Config) -> Object:
    writes = writes_for(pool, after)
    if writes.patch:
        pool = api.update_pool(pool, writes.patch)
    for field, value in writes.sets.items():
        pool = api.set_on_pool(pool, field, value)
    return api.upgrade_pool(pool, writes.upgrade) if writes.upgrade else pool


def _replace(api: Kapsule, wanted: WantedPool, plan: KapsulePlan, report: Reporter) -> Object:
    """Returns the pool that stays once the others have gone. It may still be larger than was asked."""

    original = min(filter(None, [*plan.retire, plan.keep]), key=lambda pool: pool["created_at"])

    def capacity() -> int:
        """The original pool's size. An abandoned successor counts only for the nodes that it did bring up."""
        found = api.find_pool(original["id"]) if original is not plan.keep else None
        abandoned = (api.nodes(old) for old in plan.retire if old is not original)
        return max([found["size"] if found else 0, *(sum(n["status"] == "ready" for n in each) for each in abandoned)])

    pool = plan.keep or _create_successor(api, wanted, plan.retire[-1], standing_in(plan.after, capacity()))
    # An upgrade takes nodes away, so it waits until the old pool has gone.
    after = replace(plan.after, version=pool["version"])
    # The old pool's autoscaler may grow it while the new one comes up, so the two are compared after every wait.
    for _ in api.deadline.attempts():
        if (needed := capacity()) > pool["size"]:
            pool = _update(api, pool, standing_in(after, needed))
        pool = wait.until_ready(api, pool, report.progress)[0]
        if pool["size"] >= capacity():
            break
    else:
        raise MusterError(f"Pool '{pool['name']}' is still smaller than the pool that it replaces. Run again.")
    # Options that were left out are known only from the old pool, so they are settled while it still exists.
    pool = _update(api, pool, after if after.autoscaling else standing_in(after, pool["size"]))
    for old in plan.retire:
        api.delete_pool(old)
    for old in plan.retire:
        wait.until_gone(api, old, report.progress)
    return pool


def _create_successor(api: Kapsule, wanted: WantedPool, old: Object, config: Config) -> Object:
    body = {"name": successor_name(wanted.name, old), **config.as_api(wanted.name)}
    if old.get("private_network_id"):
        body["private_network_id"] = old["private_network_id"]
    return api.create_pool(wanted.cluster.uuid, body)


def _check_kubelet_config(api: Kapsule, plan: KapsulePlan) -> None:
    """Scaleway would refuse these too, but not in check mode, and without saying which keys it takes."""
    kept = Config.of(plan.keep) if plan.keep else Config(version=plan.after.version)
    added = sorted(set(plan.after.kubelet_config) - set(kept.kubelet_config))
    allowed = api.kubelet_args(kept.version) if added else None
    for key in added:
        if allowed and key not in allowed:
            raise InputError(
                "kubelet_config",
                f"Kapsule {kept.version} does not allow {values.quoted(key)}. {values.suggestion(key, allowed)}",
            )


def _predicted(api: Kapsule, wanted: WantedPool, plan: KapsulePlan) -> Object:
    """Check mode's pool: the options as they would be, with the id, status and nodes that it has now, if any."""
    blank = {"name": wanted.name, "cluster_id": wanted.cluster.uuid, "region": api.settings.region}
    name = stands_for(plan.keep) if plan.keep else None
    pool = {**(plan.keep or blank), **plan.after.as_api(name), "version": plan.after.version}
    return describe(pool, api.nodes(plan.keep) if plan.keep else [])


def _result(
    wanted: WantedPool, actions: list[str], before: Config | None, after: Config | None, pool: Object | None
) -> Result:
    if pool:
        pool.update(wait_for_pool_ready=wanted.wait, wait_timeout=wanted.wait_timeout)
    result: Result = {"changed": bool(actions), "actions": actions, "pool": pool}
    if actions:
        result["diff"] = {
            "before": before.as_options() if before else {},
            "after": after.as_options() if after else {},
            **dict.fromkeys(("before_header", "after_header"), f"Kapsule pool {wanted.name}"),
        }
    return result
