//! Makes the linker group the functions of `function-order.txt`, in a release build for Linux.
//!
//! A command calls a small part of the binary. If those functions are not contiguous, each causes a
//! page fault, and they make most of the binary resident. A pattern that no longer matches has no
//! effect.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("PROFILE")? != "release" || env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let output_directory = PathBuf::from(env::var("OUT_DIR")?);
    let script_path = output_directory.join("function-order.ld");
    fs::write(&script_path, render_linker_script(include_str!("function-order.txt")))?;
    let link_argument = format!("-T{}", script_path.display());
    if is_accepted_by_linker(&link_argument, &output_directory)? {
        println!("cargo::rustc-link-arg-bins={link_argument}");
    }
    Ok(())
}

/// Renders a script that moves the functions matching the lines of `patterns` to one section.
fn render_linker_script(patterns: &str) -> String {
    let rules: String = patterns
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|name| format!("*(.text.{name} .text.startup.{name} .text.unlikely.{name})\n"))
        .collect();
    format!("SECTIONS {{ .text.hot : {{\n{rules}}} }} INSERT BEFORE .text;\n")
}

/// Returns `true` if an empty program links with `link_argument`. mold and gold reject the script.
fn is_accepted_by_linker(link_argument: &str, output_directory: &Path) -> Result<bool> {
    let source_path = output_directory.join("probe.rs");
    fs::write(&source_path, "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.arg(source_path).arg("--out-dir").arg(output_directory);
    rustc.arg("--target").arg(env::var("TARGET")?).arg(format!("-Clink-arg={link_argument}"));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    Ok(rustc.output()?.status.success())
}
