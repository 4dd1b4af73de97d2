//! Which run a container's name stands for.

use berth_api::{Key, Time};

use crate::container::{Container, State};
use crate::{ContainerId, Life};

/// A container that runs now.
#[derive(Clone, Debug)]
pub struct Running {
    pub pod: Key,
    pub id: ContainerId,
    pub since: Time,
}

impl Life {
    pub fn running(&self, pod: &Key) -> impl Iterator<Item = Running> {
        self.containers.iter().filter_map(|container| {
            Some(Running { since: container.process()?.started.at, pod: pod.clone(), id: container.id.clone() })
        })
    }

    /// The run that is under way, or why there is none.
    pub fn current_run(&self, name: &str) -> Result<ContainerId, String> {
        let container = self.container(name)?;
        match container.state {
            State::Running(_) => Ok(container.id.clone()),
            State::Ended(_) => Err(format!("container {name:?} has ended")),
            _ => Err(why_waiting(container)),
        }
    }

    /// The run whose log `kubectl logs` shows, or why there is none.
    pub fn logged_run(&self, name: &str, previous: bool) -> Result<ContainerId, String> {
        let container = self.container(name)?;
        let before = container.previous.as_ref().and(container.earlier_id());
        match container.state {
            _ if previous => before.ok_or_else(|| format!("previous terminated container {name:?} not found")),
            State::Running(_) | State::Ended(_) => Ok(container.id.clone()),
            _ => before.ok_or_else(|| why_waiting(container)),
        }
    }

    fn container(&self, name: &str) -> Result<&Container, String> {
        self.containers.iter().find(|it| it.id.name == name).ok_or_else(|| format!("no container {name:?}"))
    }
}

fn why_waiting(container: &Container) -> String {
    let reason = container.fault().map(|fault| format!(": {}", fault.reason())).unwrap_or_default();
    format!("container {:?} is waiting to start{reason}", container.id.name)
}
