//! What a server starts with, and what is said when it cannot start.

use std::fs::{self, Permissions};
use std::future::pending;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use mcpool_driver::process::{self, Keeper, ProcessInfo, ProcessTable, Recipe};

use super::roles::FORGETFUL;
use super::support::{Setup, shell};

pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Writes from another process. A file that we had open could be busy when it is executed, because
/// a child that another test is starting holds our descriptors for a moment.
fn write_file(path: &Path, text: &str, mode: u32) {
    stdout_of(
        Command::new("sh")
            .args(["-c", r#"printf %s "$1" > "$0""#])
            .arg(path)
            .arg(text),
    );
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

pub fn copy_this_binary(to: &Path) {
    stdout_of(
        Command::new("cp")
            .arg(std::env::current_exe().unwrap())
            .arg(to),
    );
}

pub async fn the_recipe_is_followed(setup: &Setup) {
    let directory = tempfile::tempdir().unwrap();
    let cwd = directory.path().canonicalize().unwrap();
    fs::create_dir(cwd.join("bin")).unwrap();
    write_file(&cwd.join("tool"), "", 0o644);
    write_file(
        &cwd.join("bin/tool"),
        "#!/bin/sh\npwd; umask; echo \"$1\" ${#2}; read _; exit 7",
        0o755,
    );
    let recipe = Recipe {
        program: "tool".into(),
        // The second is larger than the lifeline's buffer, once encoded.
        args: vec!["a $secret".into(), "x".repeat(100_000).into()],
        cwd: Some(cwd.clone()),
        env: [("A", "old"), ("PATH", ".:bin"), ("A", "secret")]
            .map(|(name, value)| (name.into(), value.into()))
            .into(),
        umask: Some(0o027),
    };
    assert!(!format!("{recipe:?}").contains("secret"));
    let (mut child, stdin, stdout) = setup.spawn(&recipe).await;
    assert_eq!(Path::new(&stdout.line().await), cwd);
    assert_eq!(stdout.line().await, "0027");
    assert_eq!(stdout.line().await, "a $secret 100000");
    #[cfg(target_os = "linux")]
    assert_eq!(
        fs::read(format!("/proc/{}/environ", child.pid())).unwrap(),
        b"PATH=.:bin\0A=secret\0"
    );
    let our_group = ProcessInfo::read(std::process::id())
        .unwrap()
        .unwrap()
        .group;
    assert_ne!(
        ProcessInfo::read(child.pid()).unwrap().unwrap().group,
        our_group
    );
    stdin.write(b"\n").await.unwrap();
    assert_eq!(child.exited().await.unwrap().code(), Some(7));
    assert_eq!(child.close(stdin, pending()).await.error, None);
}

pub async fn nothing_of_the_host_is_inherited(setup: &Setup) {
    // This host ignores SIGPIPE, has raised its limit from 200, and has an inheritable descriptor.
    let script = "ulimit -n; for n in 3 4 5 6 7 8 9; do (: <&$n) 2>&- && echo $n; done; \
                  sh -c 'kill -s PIPE $$'; echo $?";
    let expected = "200\n141\n";
    assert_eq!(stdout_of(&mut setup.host("raised", script)), expected);
}

pub async fn errors_name_cause_and_remedy(setup: &Setup) {
    let directory = tempfile::tempdir().unwrap();
    write_file(&directory.path().join("plain"), "", 0o644);
    write_file(&directory.path().join("crlf"), "#!/bin/sh\r\n", 0o755);
    let run = |program: &str| Recipe {
        program: program.into(),
        cwd: Some(directory.path().into()),
        ..shell("")
    };
    let with_variable = |name: &str, value: &str| Recipe {
        env: vec![(name.into(), value.into())],
        ..shell("")
    };
    for (recipe, expected) in [
        (
            run("absent\x1b"),
            r#""absent\u{1b}" was not found on its PATH: install"#,
        ),
        (run("./absent"), "was not found: install"),
        (run("./plain"), "is not executable: run `chmod +x`"),
        (run("./crlf"), "check its `#!` line"),
        (run("./"), "is a directory"),
        (
            Recipe {
                cwd: Some(directory.path().join("absent")),
                ..shell("")
            },
            "does not exist: create",
        ),
        (shell("secret\0"), "argument 2 contains a NUL"),
        (
            with_variable("KEY", "secret\0"),
            r#"variable "KEY" contains a NUL"#,
        ),
        (with_variable("KEY=secret", ""), "contains `=`"),
    ] {
        let error = process::spawn(&setup.runtime, &setup.keeper, &recipe)
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(expected) && !error.contains("secret"),
            "{error}"
        );
    }
}

pub async fn running_out_of_descriptors_is_explained(setup: &Setup) {
    let output = stdout_of(&mut setup.host("exhausted", "exec sleep 300"));
    let errors = output.strip_suffix("\n0 children\n").expect(&output);
    assert!(
        errors
            .lines()
            .all(|error| error.contains("raise `ulimit -n`")),
        "{errors}"
    );
}

pub async fn a_program_that_is_no_keeper_is_an_error(setup: &Setup) {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (forgetful, chatty) = (
        directory.path().join(FORGETFUL),
        directory.path().join("chatty"),
    );
    copy_this_binary(&forgetful);
    write_file(&chatty, "#!/bin/sh\necho hello >&0; sleep 300", 0o755);
    assert!(stdout_of(&mut Command::new(&forgetful)).contains("call `run_keeper_if_asked()`"));
    for program in [forgetful, chatty] {
        let error = process::spawn(&setup.runtime, &Keeper::Program(program), &shell(""))
            .await
            .unwrap_err();
        assert!(
            error.to_string().contains("call `run_keeper_if_asked()`"),
            "{error}"
        );
    }
}

pub async fn a_detached_program_leaves_us(setup: &Setup) {
    let (stdout, writer) = std::io::pipe().unwrap();
    let (reader, _stdin) = std::io::pipe().unwrap();
    process::detach(
        &shell("echo $$; pwd; read _"),
        [Some(reader.into()), Some(writer.into()), None],
    )
    .unwrap();
    let stdout = setup.adopt(stdout);
    let detached = stdout.process().await;
    let pid = detached.info.pid;
    assert_eq!(detached.info.session, pid);
    assert!(
        ProcessTable::read()
            .unwrap()
            .tree(std::process::id())
            .iter()
            .all(|process| process.pid != pid)
    );
    assert_eq!(stdout.line().await, "/");
    #[cfg(target_os = "linux")]
    assert_eq!(super::linux::descriptors(pid)[2..], ["/dev/null"]);

    let absent = Recipe {
        program: "/absent".into(),
        ..Recipe::default()
    };
    assert!(
        process::detach(&absent, [None, None, None])
            .unwrap_err()
            .to_string()
            .contains("was not found")
    );
}
