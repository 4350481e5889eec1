"""The flags and feature gates that later kubelets lack. A kubelet that is given one does not start."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from ..._values import Version
from . import flags

#: By the minor from which each is known to be gone. flags.REMOVED has those that a variable replaces on any kubelet.
FLAGS = {
    27: """
        add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size logtostderr one-output
        skip-headers skip-log-headers stderrthreshold docker-endpoint experimental-dockershim-root-directory
        image-pull-progress-deadline dynamic-config-dir non-masquerade-cidr seccomp-profile-root
    """,
    29: """
        docker docker-only docker-root experimental-check-node-capabilities-before-mount
        experimental-kernel-memcg-notification master-service-namespace
    """,
    30: "azure-container-registry-config",
    31: "iptables-drop-bit iptables-masquerade-bit keep-terminated-pod-volumes",
    34: "cloud-config",
    37: """
        application-metrics-count-limit boot-id-file container-hints containerd containerd-namespace
        enable-load-reader event-storage-age-limit event-storage-event-limit global-housekeeping-interval
        log-cadvisor-usage machine-id-file storage-driver-buffer-duration storage-driver-db storage-driver-host
        storage-driver-password storage-driver-secure storage-driver-table storage-driver-user
    """,
}
#: The same for gates, as far as the kubelets that the lab can get: test_8_releases.py asks each of them.
GATES = {
    29: """
        CSIInlineVolume CSIMigration CSIMigrationAWS CSIMigrationAzureDisk CSIMigrationGCE CSIMigrationOpenStack
        CSIMigrationvSphere CSIStorageCapacity CronJobTimeZone DaemonSetUpdateSurge DelegateFSGroupToCSIDriver
        DevicePlugins DisableAcceleratorUsageMetrics DownwardAPIHugePages DynamicKubeletConfig
        EndpointSliceTerminatingCondition EphemeralContainers ExpandCSIVolumes ExpandInUsePersistentVolumes
        ExpandPersistentVolumes GRPCContainerProbe IPv6DualStack JobMutableNodeSchedulingDirectives
        JobTrackingWithFinalizers KubeletCredentialProviders LegacyServiceAccountTokenNoAutoGeneration
        LocalStorageCapacityIsolation MixedProtocolLBService NetworkPolicyEndPort NetworkPolicyStatus OpenAPIV3
        PodSecurity ProbeTerminationGracePeriod RetroactiveDefaultStorageClass SeccompDefault ServiceIPStaticSubrange
        ServiceInternalTrafficPolicy StatefulSetMinReadySeconds TTLAfterFinished TopologyManager
        UserNamespacesStatelessPodsSupport WindowsHostProcessContainers
    """,
    30: """
        APISelfSubjectReview CSIMigrationAzureFile ExpandedDNSConfig ExperimentalHostUserNamespaceDefaulting
        IPTablesOwnershipCleanup KubeletPodResources KubeletPodResourcesGetAllocatable
        LegacyServiceAccountTokenTracking MinimizeIPTablesRestore ProxyTerminatingEndpoints RemoveSelfLink
        SecurityContextDeny
    """,
    31: """
        APIPriorityAndFairness CSIMigrationRBD CSINodeExpandSecret ConsistentHTTPGetHandlers
        CustomResourceValidationExpressions DefaultHostNetworkHostPortsInPodTemplates InTreePluginAWSUnregister
        InTreePluginAzureDiskUnregister InTreePluginAzureFileUnregister InTreePluginGCEUnregister
        InTreePluginOpenStackUnregister InTreePluginvSphereUnregister JobReadyPods ReadWriteOncePod
        ServiceNodePortStaticSubrange SkipReadOnlyValidationGCE
    """,
    32: """
        CloudDualStackNodeIPs DRAControlPlaneController HPAContainerMetrics KMSv2 KMSv2KDF
        LegacyServiceAccountTokenCleanUp MinDomainsInPodTopologySpread NewVolumeManagerReconstruction
        NodeOutOfServiceVolumeDetach PodHostIPs ServerSideApply ServerSideFieldValidation StableLoadBalancerNodeSet
        ValidatingAdmissionPolicy ZeroLimitedNominalConcurrencyShares
    """,
    33: """
        APIListChunking AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint AppArmor AppArmorFields CPUManager
        DisableCloudProviders DisableKubeletCloudCredentialProviders EfficientWatchResumption JobPodFailurePolicy
        KubeProxyDrainingTerminatingNodes PDBUnhealthyPodEvictionPolicy PersistentVolumeLastPhaseTransitionTime
        VolumeCapacityPriority WatchBookmark
    """,
    34: "DevicePluginCDIDevices ElasticIndexedJob PodDisruptionConditions StatefulSetStartOrdinal",
}
#: From this minor, --cloud-provider is empty or `external`.
_ONLY_EXTERNAL = 31


def gone(table: Mapping[int, str], version: Version) -> set[str]:
    return {name for minor, names in table.items() if version.series >= (1, minor) for name in names.split()}


def _gate_name(setting: str) -> str:
    return setting.partition("=")[0].strip()


def lacking(arguments: list[str], version: Version) -> list[str]:
    """What these arguments name and that kubelet lacks. Values are left out, since one may be a password."""
    pairs = flags.pairs(arguments)
    gates = [_gate_name(each) for name, value in pairs if name == "feature-gates" for each in (value or "").split(",")]
    return [
        *(f"--{name}" for name, _value in pairs if name in gone(FLAGS, version)),
        *(f"the feature gate {name}" for name in gates if name in gone(GATES, version)),
    ]


def still_taken(inherited: list[str], version: Version) -> list[str]:
    """A taken-over kubelet's flags stand in no variable from which a user could remove one, so the role does."""
    kept = []
    for argument in inherited:
        if not lacking([argument], version):
            kept.append(argument)
        elif argument.startswith("--feature-gates="):
            gates = [
                each for each in argument.partition("=")[2].split(",") if _gate_name(each) not in gone(GATES, version)
            ]
            kept += [f"--feature-gates={','.join(gates)}"] if gates else []
    return kept


def problems(extra_args: list[str], inherited: list[str], gates: Iterable[str], version: Version) -> Iterator[str]:
    """`gates` are those of the finished config."""
    for what in lacking(extra_args, version):
        yield f"kubelet_extra_args: kubelet {version} no longer has {what}, and would not start. Remove it."
    for name in sorted(set(gates) & gone(GATES, version)):
        yield (
            f"kubelet_feature_gates: kubelet {version} no longer has the gate {name}, and would not start. Remove it. "
            f"If it comes from the cluster's or a taken-over config, set kubelet_config.featureGates.{name}: null."
        )
    provider = dict(flags.pairs([*inherited, *extra_args])).get("cloud-provider")
    if provider and provider != "external" and version.series >= (1, _ONLY_EXTERNAL):
        yield (
            f"kubelet_extra_args: kubelet {version} has no built-in cloud providers, and would get "
            f"--cloud-provider={provider}. Run that cloud's controller manager, and set --cloud-provider=external."
        )
