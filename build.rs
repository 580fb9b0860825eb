//! Links the command so that each running shim costs as little memory as it can.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // A position-independent program rewrites its own tables at each start, which makes those
    // pages private to each of its processes: more than all the rest of a shim's memory.
    // Its heap, stack and libraries are still placed at random.
    let target = |key| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") == "linux"
        && target("ENV") == "gnu"
        && !target("FEATURE").contains("crt-static")
    {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
