//! Links berth at a fixed address. Every container has a shim, which is this executable again, and in each of them the
//! loader would otherwise rewrite 1.5 MiB of pointers: three quarters of its memory.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|library| library == "gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
