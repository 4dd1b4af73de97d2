//! Why a container did not start or stay up, in words that name the field to change.

use serde::{Deserialize, Serialize};

use crate::Pod;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    ImageMissing,
    /// The image is missing, and its pull policy is Never.
    MayNotPull,
    /// The text says what is wrong with it.
    ImageName(String),
    /// The text completes "the image ...".
    ImageUnusable(String),
    /// A registry would not give the image. The text completes "cannot pull the image ...: ", and names the cure.
    Pull(String),
    /// Something in or around the spec; the text names the field.
    Config(String),
    WouldRunAsRoot,
    NoCommand,
    CommandNotRunnable(String),
    MemoryLimitAtStart,
    OutOfMemory,
    /// It vanished without an exit code, as after a reboot.
    Lost,
    /// `berth down` stopped it.
    Interrupted,
    /// The process could not be set up.
    StartFailed(String),
    /// The node could not prepare for it, and will try again.
    Node(String),
}

impl Fault {
    /// Whether it counts as a run that failed, under the restart policy. Otherwise the container goes on waiting.
    pub(crate) fn ends_the_run(&self) -> bool {
        matches!(self, Self::CommandNotRunnable(_) | Self::MemoryLimitAtStart | Self::StartFailed(_))
    }

    pub(crate) fn is_about_image(&self) -> bool {
        matches!(
            self,
            Self::ImageMissing | Self::MayNotPull | Self::ImageName(_) | Self::ImageUnusable(_) | Self::Pull(_)
        )
    }

    pub(crate) fn reason(&self) -> &'static str {
        match self {
            Self::ImageMissing | Self::ImageUnusable(_) | Self::Pull(_) => "ErrImagePull",
            Self::ImageName(_) => "InvalidImageName",
            Self::MayNotPull => "ErrImageNeverPull",
            Self::Config(_) | Self::WouldRunAsRoot => "CreateContainerConfigError",
            Self::NoCommand | Self::Node(_) => "CreateContainerError",
            Self::CommandNotRunnable(_) | Self::StartFailed(_) => "StartError",
            Self::MemoryLimitAtStart | Self::OutOfMemory => "OOMKilled",
            Self::Interrupted => "Terminated",
            Self::Lost => "ContainerStatusUnknown",
        }
    }

    pub(crate) fn explain(&self, pod: &Pod, index: usize) -> String {
        let (container, path) = (&pod.containers[index], pod.path_of(index));
        let (name, image) = (&container.name, &container.image);
        let raise = format!("raise {path}.resources.limits.memory");
        match (self, container.resources.allotment.memory_limit()) {
            (Self::ImageMissing, _) => {
                format!(
                    "image {image:?} is not on this node; load it with `berth image import`, or change {path}.image"
                )
            }
            (Self::MayNotPull, _) => format!(
                "image {image:?} is not on this node; load it with `berth image import`, or change {path}.imagePullPolicy"
            ),
            (Self::ImageUnusable(why), _) => format!("the image {image:?} {why}; change {path}.image"),
            (Self::ImageName(why), _) => format!("{why}; change {path}.image"),
            (Self::Pull(why), _) => {
                // A runtime does not know which container it pulls for.
                format!(
                    "cannot pull the image {image:?}: {}",
                    why.replace("the container's image", &format!("{path}.image"))
                )
            }
            (Self::Config(why) | Self::Node(why), _) => why.clone(),
            (Self::WouldRunAsRoot, _) => {
                format!("runAsNonRoot is set, but {name} would run as root; set {path}.securityContext.runAsUser")
            }
            (Self::NoCommand, _) => format!("the image {image:?} has no command of its own; set {path}.command"),
            (Self::CommandNotRunnable(program), _) => {
                format!("{program:?} is not an executable file in the image {image:?}; change {path}.command")
            }
            (Self::MemoryLimitAtStart, Some(limit)) => {
                format!("container {name} cannot start within its memory limit of {limit}; {raise}")
            }
            (Self::OutOfMemory, Some(limit)) => {
                format!("container {name} was killed at its memory limit of {limit}; {raise}")
            }
            (Self::MemoryLimitAtStart | Self::OutOfMemory, None) => {
                format!(
                    "container {name} was killed because the node ran out of memory; set {path}.resources.requests.memory"
                )
            }
            (Self::Lost, _) => format!("container {name} ended without an exit code; the machine may have restarted"),
            (Self::Interrupted, _) => format!("container {name} was stopped because its node was shut down"),
            (Self::StartFailed(why), _) => format!("container {name} could not be set up: {why}"),
        }
    }
}
