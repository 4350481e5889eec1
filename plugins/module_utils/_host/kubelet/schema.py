"""The fields of KubeletConfiguration (kubelet.config.k8s.io/v1beta1). The kubelet itself only logs an unknown one."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from ... import _releases as releases
from ... import _values as values
from ..._errors import InputError
from ..._values import Version
from ..reading import Findings

Parse = Callable[[Any, str], Any]

#: The minor release that added a field, for those that the oldest supported kubelet lacks.
SINCE = {field: each.minor for each in releases.RELEASES for field in each.new_fields.split()}
#: Options of older kubelets and of the NixOS module.
REMOVED = {
    "applyManifests": "The kubelet always runs the static pods in kubelet_manifests.",
    "cadvisorPort": "cAdvisor's metrics are served at /metrics/cadvisor on kubelet_port.",
    "allowPrivileged": "Privileged pods are governed by Pod Security admission in the API server.",
    "networkPlugin": "The container runtime sets up the network: use kubelet_cni_config and kubelet_cni_packages.",
}
SIGNALS = (
    *("memory.available", "allocatableMemory.available", "pid.available"),
    *(f"{disk}.{measure}" for disk in ("nodefs", "imagefs", "containerfs") for measure in ("available", "inodesFree")),
)


def _whole(value: object, option: str) -> int:
    return values.integer(value, option, minimum=-(2**63), maximum=2**63 - 1)


def _decimal(value: object, option: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", str(value).strip()):
        raise InputError(option, f"{values.quoted(value)} is not a number. Write a form such as 0.9.")
    return float(str(value))


def _duration(value: object, option: str) -> str:
    written = str(value).strip()
    if re.fullmatch(r"-?(?:[0-9]+(?:\.[0-9]+)?(?:ns|us|ms|s|m|h))+", written):
        return written
    return f"{values.duration(value, option)}s"


def _quantity(value: object, option: str) -> str:
    """The kubelet takes it only as text. Here 0.5 loses nothing by being a float."""
    written = (str(value) if isinstance(value, float) else values.text(value, option)).strip()
    values.quantity(written, option)
    return written


def _percentage(value: object, option: str) -> str:
    written = values.text(value, option).strip()
    if not re.fullmatch(r"[0-9]*\.?[0-9]+%", written) or float(written[:-1]) > 100:
        raise InputError(option, f"{values.quoted(value)} is not a percentage. Write one from 0% to 100%.")
    return written


def _threshold(value: object, option: str) -> str:
    return _percentage(value, option) if "%" in str(value) else _quantity(value, option)


def _list(parse: Parse) -> Parse:
    return lambda value, option: [parse(item, option) for item in values.sequence(value, option, commas=True)]


def _map(parse: Parse, keys: tuple[str, ...] | None = None) -> Parse:
    def read(value: object, option: str) -> dict[str, Any]:
        given = values.mapping(value, option, keys=keys)
        return {key: None if item is None else parse(item, f"{option}.{key}") for key, item in given.items()}

    return read


def _fields(**fields: Parse) -> Parse:
    def read(value: object, option: str) -> dict[str, Any]:
        given = values.mapping(value, option, keys=fields)
        return {key: None if item is None else fields[key](item, f"{option}.{key}") for key, item in given.items()}

    return read


def _each(parse: Parse, names: str) -> dict[str, Parse]:
    return dict.fromkeys(names.split(), parse)


def _anything(value: object, option: str) -> object:
    return value


FIELDS: dict[str, Parse] = {
    **_each(
        values.boolean,
        """cgroupsPerQOS cpuCFSQuota enableContentionProfiling enableControllerAttachDetach enableDebugFlagsHandler
        enableDebuggingHandlers enableProfilingHandler enableServer enableSystemLogHandler enableSystemLogQuery
        failCgroupV1 failSwapOn kernelMemcgNotification localStorageCapacityIsolation makeIPTablesUtilChains
        mergeDefaultEvictionSettings protectKernelDefaults registerNode rotateCertificates runOnce seccompDefault
        serializeImagePulls serverTLSBootstrap singleProcessOOMKill""",
    ),
    **_each(
        _whole,
        """containerLogMaxFiles containerLogMaxWorkers eventBurst eventRecordQPS evictionMaxPodGracePeriod healthzPort
        imageGCHighThresholdPercent imageGCLowThresholdPercent iptablesDropBit iptablesMasqueradeBit kubeAPIBurst
        kubeAPIQPS maxOpenFiles maxParallelImagePulls maxPods nodeLeaseDurationSeconds nodeStatusMaxImages oomScoreAdj
        podPidsLimit podsPerCore port readOnlyPort registryBurst registryPullQPS""",
    ),
    **_each(
        values.text,
        """address apiVersion cgroupDriver cgroupRoot clusterDomain configMapAndSecretChangeDetectionStrategy
        containerRuntimeEndpoint contentType cpuManagerPolicy hairpinMode healthzBindAddress
        imagePullCredentialsVerificationPolicy imageServiceEndpoint kind kubeReservedCgroup kubeletCgroups
        memoryManagerPolicy memoryReservationPolicy podCIDR podLogsDir providerID reservedSystemCPUs resolvConf
        showHiddenMetricsForVersion staticPodPath staticPodURL systemCgroups systemReservedCgroup tlsCertFile
        tlsMinVersion tlsPrivateKeyFile topologyManagerPolicy topologyManagerScope volumePluginDir""",
    ),
    **_each(
        _duration,
        """containerLogMonitorInterval cpuCFSQuotaPeriod cpuManagerReconcilePeriod evictionPressureTransitionPeriod
        fileCheckFrequency httpCheckFrequency imageMaximumGCAge imageMinimumGCAge nodeStatusReportFrequency
        nodeStatusUpdateFrequency runtimeRequestTimeout shutdownGracePeriod shutdownGracePeriodCriticalPods
        streamingConnectionIdleTimeout syncFrequency volumeStatsAggPeriod""",
    ),
    **_each(
        _list(values.text),
        "allowedUnsafeSysctls clusterDNS enforceNodeAllocatable preloadedImagesVerificationAllowlist tlsCipherSuites",
    ),
    **_each(_map(values.text), "cpuManagerPolicyOptions defaultPodSysctls topologyManagerPolicyOptions"),
    **_each(_map(_quantity, ("cpu", "memory", "ephemeral-storage", "pid")), "kubeReserved systemReserved"),
    **_each(_map(_threshold, SIGNALS), "evictionHard evictionMinimumReclaim evictionSoft"),
    "evictionSoftGracePeriod": _map(_duration, SIGNALS),
    "containerLogMaxSize": lambda value, option: value and _quantity(value, option),
    "qosReserved": _map(_percentage, ("memory",)),
    "featureGates": _map(values.boolean),
    "memoryThrottlingFactor": _decimal,
    "registerWithTaints": _anything,
    "staticPodURLHeader": _map(_list(values.text)),
    "tlsCurvePreferences": _list(_whole),
    "authentication": _fields(
        anonymous=_fields(enabled=values.boolean),
        webhook=_fields(enabled=values.boolean, cacheTTL=_duration),
        x509=_fields(clientCAFile=values.text),
    ),
    "authorization": _fields(
        mode=values.text, webhook=_fields(cacheAuthorizedTTL=_duration, cacheUnauthorizedTTL=_duration)
    ),
    "crashLoopBackOff": _fields(maxContainerRestartPeriod=_duration),
    "logging": _fields(
        format=values.text, flushFrequency=_anything, verbosity=_whole, vmodule=_anything, options=_anything
    ),
    "memorySwap": _fields(swapBehavior=values.text),
    "reservedMemory": _list(_fields(numaNode=_whole, limits=_map(_quantity))),
    "shutdownGracePeriodByPodPriority": _list(_fields(priority=_whole, shutdownGracePeriodSeconds=_whole)),
    "tracing": _fields(endpoint=values.text, samplingRatePerMillion=_whole),
    "userNamespaces": _fields(idsPerPod=_whole),
}


def has_field(key: str, version: Version) -> bool:
    return key in FIELDS and version.minor >= SINCE.get(key, 0)


def validate(config: Mapping[str, Any], option: str, version: Version | None = None) -> None:
    """For a pool, before it stores a config."""
    findings = Findings()
    checked(config, option, version or releases.NEWEST, findings)
    findings.stop_at_problems()


def checked(config: Mapping[str, Any], option: str, version: Version, findings: Findings) -> dict[str, Any]:
    """The config with each value in the type that the kubelet wants. None stays, and later removes the field."""
    result = {}
    for key, value in config.items():
        with findings.collected():
            if has_field(key, version):
                result[key] = None if value is None else FIELDS[key](value, f"{option}.{key}")
            elif key in REMOVED:
                raise InputError(f"{option}.{key}", f"no longer exists. {REMOVED[key]}")
            elif key == "failCgroupV1" and not (value and FIELDS[key](value, f"{option}.{key}")):
                # An older kubelet does as it says, so one inventory serves both.
                continue
            elif key in FIELDS:
                raise InputError(f"{option}.{key}", f"needs kubelet 1.{SINCE[key]}, and this is {version}. Remove it.")
            else:
                remedy = values.suggestion(key, FIELDS)
                remedy = remedy if remedy.startswith("Did") else "Use a field of KubeletConfiguration."
                raise InputError(option, f"has the unknown key {values.quoted(key)}. {remedy}")
    return result
