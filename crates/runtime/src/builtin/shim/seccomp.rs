//! The seccomp profile RuntimeDefault: the system calls of ordinary programs, and those that a capability is for.

use std::collections::BTreeMap;
use std::io;

use nix::libc;
use rustix::thread::CapabilitySet;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

macro_rules! calls {
    ($($name:ident)*) => { &[$(libc::$name),*] };
}

const FILES: &[i64] = calls! {
    SYS_chdir SYS_close SYS_close_range SYS_copy_file_range SYS_dup SYS_dup3 SYS_faccessat SYS_faccessat2 SYS_fadvise64
    SYS_fallocate SYS_fanotify_mark SYS_fchdir SYS_fchmod SYS_fchmodat SYS_fchown SYS_fchownat SYS_fcntl SYS_fdatasync
    SYS_fgetxattr SYS_flistxattr SYS_flock SYS_fremovexattr SYS_fsetxattr SYS_fstat SYS_fstatfs SYS_fsync SYS_ftruncate
    SYS_getcwd SYS_getdents64 SYS_getxattr SYS_inotify_add_watch SYS_inotify_init1 SYS_inotify_rm_watch SYS_io_cancel
    SYS_io_destroy SYS_io_getevents SYS_io_setup SYS_io_submit SYS_ioctl SYS_lgetxattr SYS_linkat SYS_listxattr
    SYS_llistxattr SYS_lremovexattr SYS_lseek SYS_lsetxattr SYS_mkdirat SYS_mknodat SYS_name_to_handle_at SYS_newfstatat
    SYS_openat SYS_openat2 SYS_pipe2 SYS_pread64 SYS_preadv SYS_preadv2 SYS_pwrite64 SYS_pwritev SYS_pwritev2 SYS_read
    SYS_readahead SYS_readlinkat SYS_readv SYS_removexattr SYS_renameat2 SYS_sendfile SYS_setxattr SYS_splice SYS_statfs
    SYS_statx SYS_symlinkat SYS_sync SYS_syncfs SYS_tee SYS_truncate SYS_umask SYS_unlinkat SYS_utimensat SYS_vmsplice
    SYS_write SYS_writev
};
const MEMORY: &[i64] = calls! {
    SYS_brk SYS_madvise SYS_membarrier SYS_memfd_create SYS_memfd_secret SYS_mincore SYS_mlock SYS_mlock2 SYS_mlockall
    SYS_mmap SYS_mprotect SYS_mremap SYS_msync SYS_munlock SYS_munlockall SYS_munmap SYS_pkey_alloc SYS_pkey_free
    SYS_pkey_mprotect SYS_remap_file_pages
};
const PROCESSES: &[i64] = calls! {
    SYS_capget SYS_capset SYS_execve SYS_execveat SYS_exit SYS_exit_group SYS_get_robust_list SYS_getcpu SYS_getegid
    SYS_geteuid SYS_getgid SYS_getgroups SYS_getpgid SYS_getpid SYS_getppid SYS_getpriority SYS_getrandom SYS_getresgid
    SYS_getresuid SYS_getrusage SYS_getsid SYS_gettid SYS_getuid SYS_ioprio_get SYS_ioprio_set SYS_landlock_add_rule
    SYS_landlock_create_ruleset SYS_landlock_restrict_self SYS_pidfd_open SYS_prctl SYS_prlimit64 SYS_process_mrelease
    SYS_process_vm_readv SYS_process_vm_writev SYS_ptrace SYS_restart_syscall SYS_rseq SYS_sched_get_priority_max
    SYS_sched_get_priority_min SYS_sched_getaffinity SYS_sched_getattr SYS_sched_getparam SYS_sched_getscheduler
    SYS_sched_rr_get_interval SYS_sched_setaffinity SYS_sched_setattr SYS_sched_setparam SYS_sched_setscheduler
    SYS_sched_yield SYS_seccomp SYS_set_robust_list SYS_set_tid_address SYS_setfsgid SYS_setfsuid SYS_setgid
    SYS_setgroups SYS_setpgid SYS_setpriority SYS_setregid SYS_setresgid SYS_setresuid SYS_setreuid SYS_setsid
    SYS_setuid SYS_sysinfo SYS_times SYS_uname SYS_wait4 SYS_waitid
};
const SIGNALS_AND_TIME: &[i64] = calls! {
    SYS_adjtimex SYS_clock_adjtime SYS_clock_getres SYS_clock_gettime SYS_clock_nanosleep SYS_epoll_create1
    SYS_epoll_ctl SYS_epoll_pwait SYS_epoll_pwait2 SYS_eventfd2 SYS_futex SYS_futex_waitv SYS_getitimer SYS_gettimeofday
    SYS_kill SYS_nanosleep SYS_pidfd_send_signal SYS_ppoll SYS_pselect6 SYS_rt_sigaction SYS_rt_sigpending
    SYS_rt_sigprocmask SYS_rt_sigqueueinfo SYS_rt_sigreturn SYS_rt_sigsuspend SYS_rt_sigtimedwait SYS_rt_tgsigqueueinfo
    SYS_setitimer SYS_sigaltstack SYS_signalfd4 SYS_tgkill SYS_timer_create SYS_timer_delete SYS_timer_getoverrun
    SYS_timer_gettime SYS_timer_settime SYS_timerfd_create SYS_timerfd_gettime SYS_timerfd_settime SYS_tkill
};
const MESSAGES: &[i64] = calls! {
    SYS_accept SYS_accept4 SYS_bind SYS_connect SYS_getpeername SYS_getsockname SYS_getsockopt SYS_listen
    SYS_mq_getsetattr SYS_mq_notify SYS_mq_open SYS_mq_timedreceive SYS_mq_timedsend SYS_mq_unlink SYS_msgctl SYS_msgget
    SYS_msgrcv SYS_msgsnd SYS_recvfrom SYS_recvmmsg SYS_recvmsg SYS_semctl SYS_semget SYS_semop SYS_semtimedop
    SYS_sendmmsg SYS_sendmsg SYS_sendto SYS_setsockopt SYS_shmat SYS_shmctl SYS_shmdt SYS_shmget SYS_shutdown
    SYS_socketpair
};
#[cfg(target_arch = "x86_64")]
const OF_THIS_PROCESSOR: &[i64] = calls! {
    SYS_access SYS_alarm SYS_arch_prctl SYS_chmod SYS_chown SYS_creat SYS_dup2 SYS_epoll_create SYS_epoll_wait
    SYS_eventfd SYS_fork SYS_futimesat SYS_get_thread_area SYS_getdents SYS_getpgrp SYS_getrlimit SYS_inotify_init
    SYS_lchown SYS_link SYS_lstat SYS_mkdir SYS_mknod SYS_open SYS_pause SYS_pipe SYS_poll SYS_readlink SYS_rename
    SYS_renameat SYS_rmdir SYS_select SYS_set_thread_area SYS_setrlimit SYS_signalfd SYS_stat SYS_symlink
    SYS_sync_file_range SYS_time SYS_unlink SYS_utime SYS_utimes SYS_vfork
};
/// `renameat`, `sync_file_range`, `getrlimit` and `setrlimit`, which the `libc` crate does not name everywhere.
#[cfg(not(target_arch = "x86_64"))]
const OF_THIS_PROCESSOR: &[i64] = &[38, 84, 163, 164];

const BY_CAPABILITY: [(CapabilitySet, &[i64]); 13] = [
    (CapabilitySet::BPF, calls! { SYS_bpf }),
    (CapabilitySet::DAC_READ_SEARCH, calls! { SYS_open_by_handle_at }),
    (CapabilitySet::PERFMON, calls! { SYS_perf_event_open }),
    (CapabilitySet::SYSLOG, calls! { SYS_syslog }),
    (CapabilitySet::SYS_BOOT, calls! { SYS_reboot }),
    (CapabilitySet::SYS_CHROOT, calls! { SYS_chroot }),
    (CapabilitySet::SYS_MODULE, calls! { SYS_delete_module SYS_finit_module SYS_init_module }),
    (CapabilitySet::SYS_NICE, calls! { SYS_get_mempolicy SYS_mbind SYS_set_mempolicy }),
    (CapabilitySet::SYS_PACCT, calls! { SYS_acct }),
    (CapabilitySet::SYS_PTRACE, calls! { SYS_kcmp SYS_pidfd_getfd SYS_process_madvise }),
    (CapabilitySet::SYS_TIME, calls! { SYS_clock_settime SYS_settimeofday }),
    (CapabilitySet::SYS_TTY_CONFIG, calls! { SYS_vhangup }),
    (CapabilitySet::SYS_ADMIN, OF_ADMINISTRATORS),
];
const OF_ADMINISTRATORS: &[i64] = calls! {
    SYS_bpf SYS_clone SYS_clone3 SYS_fanotify_init SYS_fsconfig SYS_fsmount SYS_fsopen SYS_fspick SYS_mount
    SYS_mount_setattr SYS_move_mount SYS_open_tree SYS_perf_event_open SYS_quotactl SYS_setdomainname SYS_sethostname
    SYS_setns SYS_syslog SYS_umount2 SYS_unshare
};

/// Calls newer than this list. Programs fall back to older ones when told that they do not exist.
const UNKNOWN: std::ops::Range<i64> = 450..512;
/// Every `CLONE_NEW` flag.
const NEW_NAMESPACES: u64 = 0x7e02_0000;
/// Linux, its 32-bit form, either with an old version number, and the query.
const PERSONALITIES: [u64; 5] = [0, 8, 0x2_0000, 0x2_0008, 0xffff_ffff];

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

/// The caller has CAP_SYS_ADMIN, and will keep only `capabilities`.
pub fn install(capabilities: CapabilitySet) -> io::Result<()> {
    programs(capabilities).map_err(io::Error::other)?.iter().try_for_each(load)
}

/// Where both refuse a call, the later one's error counts.
fn programs(capabilities: CapabilitySet) -> Result<[BpfProgram; 2], BackendError> {
    let first_argument = |test, value| {
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, test, value).and_then(|it| SeccompRule::new(vec![it]))
    };
    let personalities = PERSONALITIES.into_iter().map(|value| first_argument(SeccompCmpOp::Eq, value));
    let mut allowed = Rules::from([
        (libc::SYS_clone, vec![first_argument(SeccompCmpOp::MaskedEq(NEW_NAMESPACES), 0)?]),
        (libc::SYS_personality, personalities.collect::<Result<_, _>>()?),
        // That family reaches the hypervisor, whatever the network namespace.
        (libc::SYS_socket, vec![first_argument(SeccompCmpOp::Ne, libc::AF_VSOCK as u64)?]),
    ]);
    let earned = BY_CAPABILITY.into_iter().filter(|(it, _)| capabilities.contains(*it)).map(|(_, calls)| calls);
    let lists = [FILES, MEMORY, PROCESSES, SIGNALS_AND_TIME, MESSAGES, OF_THIS_PROCESSOR].into_iter().chain(earned);
    allowed.extend(lists.flatten().map(|call| (*call, Vec::new())));
    // A filter cannot see the flags of `clone3`.
    let absent = UNKNOWN.chain([libc::SYS_clone3]).filter(|call| !allowed.contains_key(call));
    let absent = absent.map(|call| (call, Vec::new())).collect();
    let compile = |rules: Rules, otherwise, action| {
        BpfProgram::try_from(SeccompFilter::new(rules, otherwise, action, std::env::consts::ARCH.try_into()?)?)
    };
    Ok([
        compile(allowed, SeccompAction::Errno(libc::EPERM as u32), SeccompAction::Allow)?,
        compile(absent, SeccompAction::Allow, SeccompAction::Errno(libc::ENOSYS as u32))?,
    ])
}

#[expect(unsafe_code, reason = "seccompiler's own loader forces no-new-privileges")]
fn load(program: &BpfProgram) -> io::Result<()> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut().cast() };
    // Without the flag, older kernels slow the process down with a mitigation that nobody asked for.
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
    // SAFETY: the instructions have the kernel's layout and outlive the call, which only reads them.
    let outcome = unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) };
    if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
