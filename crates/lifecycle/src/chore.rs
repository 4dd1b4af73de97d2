//! Work that follows from a pod's state, and is dropped as soon as it no longer does.

use berth_api::Time;
use smol_str::SmolStr;

use crate::container::{Container, State};
use crate::life::Stage;
use crate::process::{Health, Process, Progress};
use crate::{ContainerId, Hook, Life, Pod, Resources, Watch, pod};

/// Each ends in an `Outcome`. A field of the type `Time` that is named `at` says when to begin.
#[derive(Clone, Debug, PartialEq)]
pub enum Chore {
    /// Sets aside what this generation of the pod requests, if the node will have it.
    Admit {
        generation: i64,
    },
    /// The same for a pod that is resized. With `waits`, it goes on until there is room.
    Reserve {
        generation: i64,
        waits: bool,
    },
    PrepareVolumes {
        at: Time,
    },
    /// Gets the image onto the node, asking no registry before `pull_at`.
    Fetch {
        index: usize,
        image: SmolStr,
        pull_at: Time,
    },
    Hook {
        index: usize,
        id: ContainerId,
        hook: Hook,
        since: Time,
    },
    Probe {
        index: usize,
        id: ContainerId,
        watch: Watch,
        started_at: Time,
    },
    Resize {
        index: usize,
        id: ContainerId,
        resources: Resources,
        at: Time,
    },
    /// Goes on until the pod is over a limit on its use of the disk.
    GuardStorage,
}

impl Life {
    /// Those that should be under way now. They need no record: a new agent simply begins them again.
    pub fn chores(&self, pod: &Pod) -> Vec<Chore> {
        let mut chores = Vec::new();
        if self.stage == Stage::New {
            chores.push(Chore::Admit { generation: pod.object.generation });
        }
        let is_live = self.stage == Stage::Live;
        if is_live {
            chores.extend(self.volumes.as_ref().map(|delay| Chore::PrepareVolumes { at: delay.until }));
            chores.extend(self.reservation(pod));
            chores.extend((pod.limits_storage && !self.is_simulated).then_some(Chore::GuardStorage));
        }
        for (index, (container, spec)) in self.containers.iter().zip(&pod.containers).enumerate() {
            match &container.state {
                State::Fetching(_) if is_live => {
                    chores.push(Chore::Fetch { index, image: container.image.clone(), pull_at: container.pull_at });
                }
                State::Running(process) => {
                    let (id, started_at) = (|| container.id.clone(), process.started.at);
                    let probe = |watch| Chore::Probe { index, id: id(), watch, started_at };
                    chores.extend(self.watches(process, spec).map(probe));
                    chores.extend(hook(process).map(|(hook, since)| Chore::Hook { index, id: id(), hook, since }));
                    chores.extend(process.stop.is_none().then(|| resize(index, container)).flatten());
                }
                _ => {}
            }
        }
        chores
    }

    /// A container that is being stopped can still turn unready. One that is simulated never fails.
    fn watches(&self, process: &Process, spec: &pod::Container) -> impl Iterator<Item = Watch> {
        let (stays, can_fail) = (process.stop.is_none(), !self.is_simulated);
        let watches = [
            (Watch::Startup, stays && process.health == Health::Starting),
            (Watch::Liveness, stays && can_fail && process.health >= Health::Started && spec.liveness_probe.is_some()),
            (Watch::Readiness, process.health == Health::Started),
            (Watch::Lapse, can_fail && process.health == Health::Ready && spec.readiness_probe.is_some()),
            (Watch::Recovery, process.health == Health::Unready),
        ];
        watches.into_iter().filter_map(|(watch, applies)| applies.then_some(watch))
    }
}

fn hook(process: &Process) -> Option<(Hook, Time)> {
    match &process.stop {
        None => (process.health == Health::InPostStart).then_some((Hook::PostStart, process.started.at)),
        Some(stop) => (stop.progress == Progress::InPreStop).then_some((Hook::PreStop, stop.began_at)),
    }
}

fn resize(index: usize, container: &Container) -> Option<Chore> {
    (container.applied != container.granted).then(|| Chore::Resize {
        index,
        id: container.id.clone(),
        resources: container.granted.enforced(),
        at: container.failed_resize.as_ref().map_or(Time::default(), |delay| delay.until),
    })
}
