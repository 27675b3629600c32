//! Links the binary under test at a fixed address on Linux.
//!
//! An unoptimized build has 300,000 relocations, and the tests start it thousands of times.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg-bin=providerctl-under-test=-no-pie");
    }
}
