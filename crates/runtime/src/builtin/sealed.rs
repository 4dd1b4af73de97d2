//! A copy of the executable that nothing can write to.
//!
//! A container briefly shares its shim's executable and can reach it through `/proc`. Were that the real file, a hostile
//! image could overwrite berth itself.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Stdio;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use tokio::process::Command;

use super::SHIM_COMMAND;

pub struct SealedExecutable(File);

impl SealedExecutable {
    pub fn of_this_process() -> io::Result<Self> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        // Kernels before 6.3 refuse the flag that later ones may require.
        let mut copy =
            File::from(memfd_create("berth", flags | MemfdFlags::EXEC).or_else(|_| memfd_create("berth", flags))?);
        io::copy(&mut File::open("/proc/self/exe")?, &mut copy)?;
        fcntl_add_seals(&copy, SealFlags::SEAL | SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE)?;
        Ok(Self(copy))
    }

    pub fn shim(&self, path: &Path) -> Command {
        let mut command = Command::new(format!("/proc/self/fd/{}", self.0.as_raw_fd()));
        command.arg0("berth").arg(SHIM_COMMAND).arg(path).env_clear().process_group(0);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}
