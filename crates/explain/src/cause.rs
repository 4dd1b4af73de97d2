//! The root causes. Scripts depend on their names, and `docs/why.md` lists them.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Cause {
    // Nodes
    NodeUnreachable,
    NodeNotReady,
    NodePressure,
    NodeMissing,
    NodeCordoned,
    NoNodes,
    // Placement
    InsufficientResources,
    NodeSelectorMismatch,
    UntoleratedTaint,
    HostPortTaken,
    PodAffinity,
    PodAntiAffinity,
    TopologySpread,
    TopologyLabelMissing,
    SchedulingGated,
    OtherScheduler,
    SchedulerSilent,
    Preempting,
    Unschedulable,
    UnevenSpread,
    // Storage
    ClaimMissing,
    ClaimInUse,
    StorageClassMissing,
    NoMatchingVolume,
    ProvisioningFailed,
    ProvisionerSilent,
    VolumeMissing,
    VolumeReleased,
    VolumeNodeConflict,
    ResizeFailed,
    MountFailed,
    // Starting
    ImagePullFailed,
    ImageNotPresent,
    InvalidImageName,
    ConfigMapMissing,
    SecretMissing,
    KeyMissing,
    RunsAsRoot,
    CommandNotRunnable,
    MemoryLimitTooLow,
    SandboxFailed,
    StartFailed,
    NodeRejected,
    InitContainerRunning,
    Starting,
    // Running
    OutOfMemory,
    ContainerCrashed,
    ContainerExits,
    HookFailed,
    StartupProbeFailing,
    LivenessProbeFailing,
    ReadinessProbeFailing,
    ReadinessGate,
    DeadlineExceeded,
    Evicted,
    // Admission
    QuotaExceeded,
    QuotaNeedsRequests,
    LimitRangeViolated,
    PodSecurityViolated,
    ServiceAccountMissing,
    PriorityClassMissing,
    RuntimeClassMissing,
    WebhookUnavailable,
    AdmissionDenied,
    CreateRefused,
    // Workloads
    Paused,
    Suspended,
    UpdateHeld,
    JobFailed,
    ScheduleMissed,
    ScaledToZero,
    TargetMissing,
    MetricsUnavailable,
    ScalingLimited,
    // Traffic
    SelectorMatchesNothing,
    TargetPortMismatch,
    NoEndpoints,
    ServiceMissing,
    IngressClassMissing,
    LoadBalancerPending,
    // Removal
    GracePeriod,
    StopOverdue,
    Finalizer,
    BudgetTooStrict,
    OverlappingBudgets,
    DrainNeedsFlag,
    LifecycleHook,
    // Machines and releases
    MachineFailed,
    MachineWithoutNode,
    ConfigInvalid,
    ConfigFailed,
    ReleaseRejected,
    // Any kind
    ConditionFailing,
    WarningEvents,
    ControllerSilent,
    InProgress,
    NotCaptured,
    NoStatus,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
