//! How a node comes to run the executable of the release in `spec.osImageURL`.

use anyhow::{Result, bail};
use async_trait::async_trait;

#[async_trait]
pub trait Executable: Send + Sync {
    /// Fetches and verifies it, and changes nothing that runs.
    async fn prepare(&self, release: &str) -> Result<()>;

    /// Succeeds once this process is that release's executable. It may replace the process, which then calls it again
    /// with the same arguments. It fails if that `attempt` did not come up. `None` is for a config that names none.
    async fn switch(&self, release: Option<&str>, attempt: &str) -> Result<()>;
}

/// A node that keeps the executable that it has.
pub struct Fixed;

#[async_trait]
impl Executable for Fixed {
    async fn prepare(&self, _: &str) -> Result<()> {
        bail!("this node cannot change its executable")
    }

    async fn switch(&self, _: Option<&str>, _: &str) -> Result<()> {
        Ok(())
    }
}
