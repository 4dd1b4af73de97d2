//! Something that can be killed at any step, and stays down for a while.

use berth_api::Time;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::stage::Stage;

#[derive(Default)]
pub struct Process {
    down_until: Mutex<Option<Time>>,
    crashed: Notify,
    hung_up: Notify,
}

impl Process {
    pub fn crash(&self, until: Time) {
        let mut down_until = self.down_until.lock();
        *down_until = down_until.max(Some(until));
        self.crashed.notify_one();
        self.hung_up.notify_waiters();
    }

    pub fn has_crashed(&self) -> bool {
        self.down_until.lock().is_some()
    }

    pub async fn until_crashed(&self) {
        if !self.has_crashed() {
            self.hung_up.notified().await;
        }
    }

    /// Drops `work` at the next crash, and returns when it is time to start again.
    pub async fn run(&self, stage: &Stage, work: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = self.crashed.notified() => {}
            () = work => {}
        }
        let until = self.down_until.lock().unwrap_or_default();
        stage.sleep_until(until).await;
    }
}
