"""All that depends on a release of Kubernetes or etcd. To support another release, add its row.

Each field names its source. A path alone is in kubernetes/kubernetes. The `full` tests hold the rows to the binaries.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ._errors import InputError
from ._values import Version

Behaviour = Literal["built-in cloud providers", "cgroup v1 by default", "exec with the verb get alone"]


@dataclass(frozen=True)
class Kubeadm:
    #: The images' tags, from cmd/kubeadm/app/constants/constants.go. A patch release may name a later patch of etcd.
    etcd: str
    coredns: str
    #: Those that take the flags which it writes, from cmd/kubeadm/app/phases/etcd/local.go. Up to 1.33 it writes only
    #: the `experimental-` ones, which etcd 3.7 lacks, and from 1.36 only their successors, which 3.5 lacks.
    etcd_series: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Release:
    minor: int
    #: From data/releases/schedule.yaml and eol.yaml in kubernetes/website.
    support_ends: str
    #: The sandbox image's tag, from cmd/kubeadm/app/constants/constants.go.
    pause: str
    #: None if only its kubelet is supported. Each that is here reads kubeadm.k8s.io/v1beta4; 1.37 reads nothing older.
    kubeadm: Kubeadm | None = None
    #: The oldest series that is tested with it, from RELEASES.md in containerd 2.3, whose table ends at 1.36.
    containerd: tuple[int, int] = (1, 6)
    #: What the release before still had, from CHANGELOG/.
    ends: tuple[Behaviour, ...] = ()
    #: Of KubeletConfiguration, from staging/src/k8s.io/kubelet/config/v1beta1/types.go.
    new_fields: str = ""
    #: A kubelet that is given one of these does not start. From the kubelets themselves: an old row also has what
    #: went before it. _host/kubelet/flags.py has the flags that a variable replaces on any kubelet.
    removed_flags: str = ""
    removed_gates: str = ""

    @property
    def version(self) -> Version:
        return Version(1, self.minor)


#: The first is the first with containerRuntimeEndpoint in the kubelet's config file.
RELEASES = (
    Release(
        minor=27,
        support_ends="2024-07-16",
        pause="3.9",
        removed_flags="""
            add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size logtostderr one-output
            skip-headers skip-log-headers stderrthreshold docker-endpoint experimental-dockershim-root-directory
            image-pull-progress-deadline dynamic-config-dir non-masquerade-cidr seccomp-profile-root
        """,
    ),
    Release(
        minor=28,
        support_ends="2024-10-22",
        pause="3.9",
    ),
    Release(
        minor=29,
        support_ends="2025-02-28",
        pause="3.9",
        new_fields="imageMaximumGCAge",
        removed_flags="""
            docker docker-only docker-root experimental-check-node-capabilities-before-mount
            experimental-kernel-memcg-notification master-service-namespace
        """,
        removed_gates="""
            CSIInlineVolume CSIMigration CSIMigrationAWS CSIMigrationAzureDisk CSIMigrationGCE CSIMigrationOpenStack
            CSIMigrationvSphere CSIStorageCapacity CronJobTimeZone DaemonSetUpdateSurge DelegateFSGroupToCSIDriver
            DevicePlugins DisableAcceleratorUsageMetrics DownwardAPIHugePages DynamicKubeletConfig
            EndpointSliceTerminatingCondition EphemeralContainers ExpandCSIVolumes ExpandInUsePersistentVolumes
            ExpandPersistentVolumes GRPCContainerProbe IPv6DualStack JobMutableNodeSchedulingDirectives
            JobTrackingWithFinalizers KubeletCredentialProviders LegacyServiceAccountTokenNoAutoGeneration
            LocalStorageCapacityIsolation MixedProtocolLBService NetworkPolicyEndPort NetworkPolicyStatus OpenAPIV3
            PodSecurity ProbeTerminationGracePeriod RetroactiveDefaultStorageClass SeccompDefault
            ServiceIPStaticSubrange ServiceInternalTrafficPolicy StatefulSetMinReadySeconds TTLAfterFinished
            TopologyManager UserNamespacesStatelessPodsSupport WindowsHostProcessContainers
        """,
    ),
    Release(
        minor=30,
        support_ends="2025-07-15",
        pause="3.9",
        new_fields="containerLogMaxWorkers containerLogMonitorInterval podLogsDir",
        removed_flags="azure-container-registry-config",
        removed_gates="""
            APISelfSubjectReview CSIMigrationAzureFile ExpandedDNSConfig ExperimentalHostUserNamespaceDefaulting
            IPTablesOwnershipCleanup KubeletPodResources KubeletPodResourcesGetAllocatable
            LegacyServiceAccountTokenTracking MinimizeIPTablesRestore ProxyTerminatingEndpoints RemoveSelfLink
            SecurityContextDeny
        """,
    ),
    Release(
        minor=31,
        support_ends="2025-11-11",
        pause="3.10",
        ends=("built-in cloud providers",),
        new_fields="failCgroupV1",
        removed_flags="iptables-drop-bit iptables-masquerade-bit keep-terminated-pod-volumes",
        removed_gates="""
            APIPriorityAndFairness CSIMigrationRBD CSINodeExpandSecret ConsistentHTTPGetHandlers
            CustomResourceValidationExpressions DefaultHostNetworkHostPortsInPodTemplates InTreePluginAWSUnregister
            InTreePluginAzureDiskUnregister InTreePluginAzureFileUnregister InTreePluginGCEUnregister
            InTreePluginOpenStackUnregister InTreePluginvSphereUnregister JobReadyPods ReadWriteOncePod
            ServiceNodePortStaticSubrange SkipReadOnlyValidationGCE
        """,
    ),
    Release(
        minor=32,
        support_ends="2026-02-28",
        pause="3.10",
        kubeadm=Kubeadm(etcd="3.5.16-0", coredns="v1.11.3", etcd_series=((3, 5), (3, 6))),
        new_fields="crashLoopBackOff singleProcessOOMKill",
        removed_gates="""
            CloudDualStackNodeIPs DRAControlPlaneController HPAContainerMetrics KMSv2 KMSv2KDF
            LegacyServiceAccountTokenCleanUp MinDomainsInPodTopologySpread NewVolumeManagerReconstruction
            NodeOutOfServiceVolumeDetach PodHostIPs ServerSideApply ServerSideFieldValidation StableLoadBalancerNodeSet
            ValidatingAdmissionPolicy ZeroLimitedNominalConcurrencyShares
        """,
    ),
    Release(
        minor=33,
        support_ends="2026-06-28",
        pause="3.10",
        kubeadm=Kubeadm(etcd="3.5.21-0", coredns="v1.12.0", etcd_series=((3, 5), (3, 6))),
        new_fields="""
            imagePullCredentialsVerificationPolicy preloadedImagesVerificationAllowlist mergeDefaultEvictionSettings
            userNamespaces
        """,
        removed_gates="""
            APIListChunking AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint AppArmor AppArmorFields
            CPUManager DisableCloudProviders DisableKubeletCloudCredentialProviders EfficientWatchResumption
            JobPodFailurePolicy KubeProxyDrainingTerminatingNodes PDBUnhealthyPodEvictionPolicy
            PersistentVolumeLastPhaseTransitionTime VolumeCapacityPriority WatchBookmark
        """,
    ),
    Release(
        minor=34,
        support_ends="2026-10-27",
        pause="3.10.1",
        kubeadm=Kubeadm(etcd="3.6.5-0", coredns="v1.12.1", etcd_series=((3, 5), (3, 6), (3, 7))),
        removed_flags="cloud-config",
        removed_gates="DevicePluginCDIDevices ElasticIndexedJob PodDisruptionConditions StatefulSetStartOrdinal",
    ),
    Release(
        minor=35,
        support_ends="2027-02-28",
        pause="3.10.1",
        kubeadm=Kubeadm(etcd="3.6.6-0", coredns="v1.13.1", etcd_series=((3, 5), (3, 6), (3, 7))),
        containerd=(1, 7),
        ends=("cgroup v1 by default", "exec with the verb get alone"),
        removed_gates="""
            ComponentSLIs SizeMemoryBackedVolumes StrictCostEnforcementForVAP StrictCostEnforcementForWebhooks
            UserNamespacesPodSecurityStandards
        """,
    ),
    Release(
        minor=36,
        support_ends="2027-06-28",
        pause="3.10.2",
        kubeadm=Kubeadm(etcd="3.6.8-0", coredns="v1.14.2", etcd_series=((3, 6), (3, 7))),
        containerd=(2, 2),
        new_fields="memoryReservationPolicy tlsCurvePreferences",
        removed_gates="""
            CSIMigrationPortworx HonorPVReclaimPolicy InPlacePodVerticalScalingAllocatedStatus
            InTreePluginPortworxUnregister MemoryManager ServiceTrafficDistribution StructuredAuthorizationConfiguration
            TopologyAwareHints WatchFromStorageWithoutResourceVersion
        """,
    ),
    Release(
        minor=37,
        support_ends="2027-10-28",
        pause="3.10.2",
        kubeadm=Kubeadm(etcd="3.7.0-0", coredns="v1.14.6", etcd_series=((3, 6), (3, 7))),
        containerd=(2, 2),
        new_fields="defaultPodSysctls",
        removed_flags="""
            application-metrics-count-limit boot-id-file container-hints containerd containerd-namespace
            enable-load-reader event-storage-age-limit event-storage-event-limit global-housekeeping-interval
            log-cadvisor-usage machine-id-file storage-driver-buffer-duration storage-driver-db storage-driver-host
            storage-driver-password storage-driver-secure storage-driver-table storage-driver-user
        """,
        removed_gates="""
            APIServerTracing AnonymousAuthConfigurableEndpoints AnyVolumeDataSource AuthorizeNodeWithSelectors
            AuthorizeWithSelectors BtreeWatchCache ConsistentListFromCache GangScheduling JobBackoffLimitPerIndex
            JobPodReplacementPolicy JobSuccessPolicy LogarithmicScaleDown OrderedNamespaceDeletion
            PodLifecycleSleepAction PodLifecycleSleepActionAllowZero PreventStaticPodAPIReferences
            RelaxedDNSSearchValidation ResilientWatchCacheInitialization RetryGenerateName SchedulerQueueingHints
            SidecarContainers StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf
            StructuredAuthenticationConfiguration WorkloadAwarePreemption
        """,
    ),
)
OLDEST, NEWEST = RELEASES[0].version, RELEASES[-1].version
OLDEST_CONTROL_PLANE = next(each.version for each in RELEASES if each.kubeadm)

#: The tag that every member must have reached before etcd moves on from that series, from the upgrade guides in
#: etcd-io/website (upgrade_3_6.md, upgrade_3_7.md).
ETCD_STEPS = {(3, 5): "3.5.32-0", (3, 6): "3.6.11-0"}


def refuse_newer(version: Version, option: str) -> None:
    if version.series > NEWEST.series:
        raise InputError(
            option,
            f"Kubernetes {Version(*version.series)} is newer than this release of muster.kube knows. "
            f'Upgrade the collection, or use "{NEWEST}" or older.',
        )


def up_to(version: Version) -> list[Release]:
    return [each for each in RELEASES if each.version.series <= version.series]


def of(version: Version) -> Release:
    """The nearest row, so that a plan can go on to find its other problems after it has refused the version."""
    return (up_to(version) or RELEASES[:1])[-1]


def etcd_tag(version: Version) -> str:
    kubeadm = of(version).kubeadm
    return kubeadm.etcd if kubeadm else ""


def has(version: Version, behaviour: Behaviour) -> bool:
    return not any(behaviour in each.ends for each in up_to(version))


def support(version: Version, today: str) -> str | None:
    """A sentence. `today` is written as 2026-12-30."""
    row = of(version)
    if row.version.series != version.series:
        return None
    return (
        f"Upstream's support for {row.version} {'ended' if row.support_ends < today else 'ends'} on {row.support_ends}."
    )
