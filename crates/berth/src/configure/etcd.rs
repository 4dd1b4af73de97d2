//! Asks etcd's members how they are, only while a roll-out wants to know.

use std::sync::Arc;
use std::time::Duration;

use berth_store::Etcd;
use parking_lot::Mutex;
use tokio::time::Instant;

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// Longer than a silent member takes to be given up on, so that an answer lasts until the next.
const TRUSTED_FOR: Duration = Duration::from_secs(5);

pub struct Examiner {
    etcd: Arc<Etcd>,
    findings: Arc<Mutex<Findings>>,
}

#[derive(Default)]
struct Findings {
    latest: Option<(Instant, Vec<bool>)>,
    is_asking: bool,
}

impl Examiner {
    pub fn new(etcd: Arc<Etcd>) -> Self {
        Self { etcd, findings: Arc::default() }
    }
}

impl berth_pools::Etcd for Examiner {
    fn health(&self) -> Option<Vec<bool>> {
        let mut findings = self.findings.lock();
        let latest = findings.latest.clone().filter(|(time, _)| time.elapsed() < TRUSTED_FOR);
        if !findings.is_asking && latest.as_ref().is_none_or(|(time, _)| time.elapsed() > ASK_AGAIN_AFTER) {
            findings.is_asking = true;
            let (etcd, findings) = (self.etcd.clone(), self.findings.clone());
            tokio::spawn(async move {
                let health = etcd.health().await;
                *findings.lock() = Findings { latest: Some((Instant::now(), health)), is_asking: false };
            });
        }
        latest.map(|(_, health)| health)
    }
}
