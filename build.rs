//! Links the command so that each running shim costs as little memory as it can.

use std::env;
use std::process::{Command, Stdio};

const HOT_CODE: &str = "src/hot.ld";

fn main() {
    println!("cargo::rerun-if-changed={HOT_CODE}");
    let target = |key| variable(&format!("CARGO_CFG_TARGET_{key}"));
    if target("OS") != "linux" {
        return;
    }
    // A position-independent program rewrites its own tables at each start, which makes those
    // pages private to each of its processes: more than all the rest of a shim's memory.
    // Its heap, stack and libraries are still placed at random.
    if target("ENV") == "gnu" && !target("FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    let script = format!("-T{}/{HOT_CODE}", variable("CARGO_MANIFEST_DIR"));
    if variable("PROFILE") == "release" && links_with(&script) {
        println!("cargo::rustc-link-arg-bins={script}");
    }
}

/// Tries `argument` on an empty program, since some linkers, such as mold, take no such script.
fn links_with(argument: &str) -> bool {
    let source = format!("{}/empty.rs", variable("OUT_DIR"));
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args([
        &source,
        "--out-dir",
        &variable("OUT_DIR"),
        "--target",
        &variable("TARGET"),
    ]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc
        .arg(format!("-Clink-arg={argument}"))
        .stderr(Stdio::null());
    std::fs::write(source, "fn main() {}").is_ok() && rustc.status().is_ok_and(|it| it.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
