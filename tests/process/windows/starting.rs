//! What a server starts with, and what is said when it cannot start.

use std::ffi::OsString;
use std::fs;
use std::future::pending;
use std::os::windows::ffi::OsStringExt;
use std::path::Path;
use std::process::Stdio;

use mcpool_driver::process::{self, ProcessInfo, ProcessTable, Recipe};
use mcpool_smol::Root;

use super::roles::{Start, command, role, runs};
use super::streams::reading;
use crate::support::Setup;

/// Each means something to `cmd.exe`, or to the code that splits a command line.
const AWKWARD: [&str; 12] = [
    "",
    "two words",
    "a&echo.>made",
    "a|b",
    ">made",
    "(a) ^ b",
    "!SECRET!",
    "a;b,c=d",
    r#"{"key": "a & b"}"#,
    r#""&echo.>made&""#,
    r"C:\a folder\",
    r#"\\"\"#,
];

fn variables(pairs: &[(&str, &str)]) -> Vec<(OsString, OsString)> {
    pairs.iter().map(|it| (it.0.into(), it.1.into())).collect()
}

/// A `report` with awkward arguments, of which one is not Unicode.
fn awkward_report() -> Recipe {
    let mut recipe = role("report");
    recipe.args.extend(AWKWARD.map(OsString::from));
    recipe.args.extend([
        "%TEMP% é\n".into(),
        OsString::from_wide(&[0xDC00, 0x61, 0xD800]),
    ]);
    recipe.env = variables(&[
        ("Token", "old"),
        ("TOKEN", "new"),
        ("temp", "own"),
        ("=C:", r"C:\"),
    ]);
    recipe
}

fn assert_followed(start: &Start, recipe: &Recipe) {
    assert_eq!(start.args(), recipe.args[2..]);
    assert_eq!(
        (start.values("token"), start.values("TEMP")),
        (vec!["new"], vec!["own"])
    );
    assert_eq!(
        start.values("SystemRoot"),
        [std::env::var("SystemRoot").unwrap()]
    );
    assert!(start.values("CARGO_MANIFEST_DIR").is_empty());
}

pub async fn the_recipe_is_followed(setup: &Setup) {
    let directory = tempfile::tempdir().unwrap();
    let recipe = Recipe {
        cwd: Some(directory.path().into()),
        ..awkward_report()
    };
    let (mut child, stdin, stdout) = setup.spawn(&recipe).await;
    let start = Start::read(&stdout).await;
    assert_followed(&start, &recipe);
    assert_eq!((start.pid, &*start.cwd), (child.pid(), directory.path()));
    drop(stdin);
    assert_eq!(child.exited().await.unwrap().code(), Some(7));
}

/// Runs `npx` as npm installs it: a batch file that passes its arguments on, beside a Unix script.
async fn through_a_batch_file(setup: &Setup, args: &[&str]) {
    let directory = tempfile::tempdir().unwrap();
    let (cwd, bin) = (directory.path(), directory.path().join("node & co (x86)"));
    let this = std::env::current_exe().unwrap();
    fs::create_dir(&bin).unwrap();
    fs::write(bin.join("npx"), "#!/bin/sh\n").unwrap();
    fs::write(bin.join("npx.js"), "").unwrap();
    fs::write(
        bin.join("npx.cmd"),
        format!("@\"{}\" --role report %*\r\n", this.display()),
    )
    .unwrap();
    fs::write(
        cwd.join("npx.cmd"),
        "@echo the working directory was searched\r\n",
    )
    .unwrap();
    let path = format!(";{}", bin.display());
    let recipe = Recipe {
        program: "npx".into(),
        args: args.iter().map(OsString::from).collect(),
        cwd: Some(cwd.into()),
        env: variables(&[
            ("Path", &path),
            ("PathExt", ".JS;.EXE;.CMD"),
            ("SECRET", "expanded"),
        ]),
        umask: None,
    };
    assert_eq!(recipe.find_program().unwrap(), bin.join("npx.cmd"));
    let (child, stdin, stdout) = setup.spawn(&recipe).await;
    let start = Start::read(&stdout).await;
    let program = ProcessInfo::read(start.pid).unwrap().unwrap();
    assert_eq!(start.args(), recipe.args);
    assert_eq!(child.close(stdin, pending()).await.error, None);
    assert!(!runs(&program) && !cwd.join("made").exists());
}

pub async fn a_batch_file_is_found_and_its_arguments_stay_text(setup: &Setup) {
    through_a_batch_file(setup, &AWKWARD).await;
}

pub async fn a_batch_file_expands_no_variable_in_an_argument(setup: &Setup) {
    through_a_batch_file(setup, &["%SECRET%", "100%", "a%20b%20c"]).await;
}

pub async fn errors_name_cause_and_remedy(setup: &Setup) {
    let directory = tempfile::tempdir().unwrap();
    for file in ["server.js", "run.cmd", "%TEMP%.cmd"] {
        fs::write(directory.path().join(file), "@rem not a program").unwrap();
    }
    let run = |program: &str, argument: &str| Recipe {
        program: program.into(),
        args: vec![argument.into()],
        cwd: Some(directory.path().into()),
        ..Recipe::default()
    };
    let elsewhere = Recipe {
        cwd: Some(directory.path().join("absent")),
        ..role("echo")
    };
    for (recipe, expected) in [
        (run("absent", ""), "was not found on its PATH: install"),
        (run(r".\absent", ""), "was not found: install"),
        (run("./absent.cmd", ""), "was not found: install"),
        (run("./server.js", ""), "name its interpreter first"),
        (run("./", ""), "is a directory"),
        (
            run("./run", "secret\nmore"),
            "argument 1 contains a line break",
        ),
        (run("./run", "secret\0"), "argument 1 contains a NUL"),
        (run("./%TEMP%", ""), "path contains `%`"),
        (elsewhere, "does not exist: create"),
    ] {
        let spawned = process::spawn(&setup.runtime, &setup.keeper, &recipe).await;
        let error = spawned.unwrap_err().to_string();
        assert!(
            error.contains(expected) && !error.contains("secret"),
            "{error}"
        );
    }
    for (program, expected) in [
        ("./absent", "was not found"),
        ("./run", "cannot be detached"),
    ] {
        let error = process::detach(&run(program, ""), [None, None, None]).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

pub async fn a_detached_program_leaves_us(_: &Setup) {
    let ((stdout, writer), (reader, stdin)) = (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    let recipe = awkward_report();
    process::detach(&recipe, [Some(reader.into()), Some(writer.into()), None]).unwrap();
    let stdout = reading(stdout);
    let start = Start::read(&stdout).await;
    assert_followed(&start, &recipe);
    assert_eq!(start.cwd, Path::new(start.values("SystemRoot")[0]));
    let ours = ProcessTable::read().unwrap().tree(std::process::id());
    assert!(!ours.is_empty() && ours.iter().all(|process| process.pid != start.pid));
    drop(stdin);
    assert_eq!(stdout.line().await, "done");
}

pub async fn a_detached_program_holds_no_pipe_of_ours(_: &Setup) {
    let mut command = command("detacher");
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut starter = command.stderr(Stdio::piped()).spawn().unwrap();
    let (_stdin, stderr) = (
        starter.stdin.take(),
        reading(starter.stderr.take().unwrap()),
    );
    let detached = ProcessInfo::read(Start::read(&stderr).await.pid)
        .unwrap()
        .unwrap();
    assert!(starter.wait().unwrap().success());
    assert_eq!(reading(starter.stdout.take().unwrap()).rest().await, "");
    assert!(runs(&detached));
}

pub async fn paths_become_file_uris(_: &Setup) {
    for (path, uri) in [
        (r"c:\my work\é", "file:///C:/my%20work/%C3%A9"),
        (r"C:\", "file:///C:/"),
        (r"\\?\C:\work", "file:///C:/work"),
        (r"\\host\share\work", "file://host/share/work"),
    ] {
        assert_eq!(Root::from_path(path).unwrap().uri, uri);
    }
}
