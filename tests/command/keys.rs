//! Who shares: only sessions that would have started the process the same way.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::SystemTime;

use serde_json::json;

use crate::fixture::tests;
use crate::harness::{Launch, World, assert_contains};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        each_credential_gets_a_process_of_its_own,
        name_arguments_version_and_capabilities_each_keep_sessions_apart,
        the_server_is_offered_its_clients_version_and_capabilities,
        codexs_offer_to_pool_does_not_keep_its_first_thread_apart,
        the_canonical_cwd_is_in_the_key,
        a_folder_that_was_made_again_gets_a_new_process,
        noise_is_left_out_of_the_key_and_of_the_environment,
        nothing_comes_from_the_daemons_own_environment,
        keep_env_puts_noise_in_the_key_and_the_environment,
        drop_env_takes_a_variable_out_of_both,
        the_program_is_found_on_the_sessions_own_path,
        symlinked_path_directories_are_joined,
        a_session_follows_an_upgrade_behind_a_symlink,
        an_edited_executable_gets_a_new_process,
        an_edited_script_gets_a_new_process,
        a_new_or_edited_dotenv_gets_a_new_process,
        a_written_data_file_changes_nothing,
        a_global_server_runs_at_home_for_every_project,
    ]
}

/// Whether two sessions get one process when `between` happens between their starts.
#[track_caller]
fn share_across(first: &Launch, between: impl FnOnce(), second: &Launch) -> bool {
    let mut first = first.open();
    let server = first.server();
    between();
    second.open().server() == server
}

#[track_caller]
fn share(first: &Launch, second: &Launch) -> bool {
    share_across(first, || {}, second)
}

/// Changes a file's stamp, however coarse the file system's clock is.
fn touch(path: &Path) {
    File::open(path)
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH)
        .unwrap();
}

/// Writes an executable script that starts the fixture.
fn write_script(world: &World, path: &Path) {
    // Written by another process: a file that a forking thread holds open cannot be executed.
    let text = format!(
        "#!/bin/sh\nexec '{}'\n",
        world.fixture.argv(&[]).join("' '")
    );
    let mut command = world.command("sh");
    command
        .args(["-c", r#"cat >"$0" && chmod +x "$0""#])
        .arg(path);
    assert!(world.finish(command, &text).status.success());
}

fn each_credential_gets_a_process_of_its_own() {
    let world = World::new();
    let mut clients =
        ["work", "home", "work"].map(|profile| world.launch().env("AWS_PROFILE", profile).open());
    let [work, home, again] = clients.each_mut().map(|client| client.whoami());
    assert_eq!(work["env"]["AWS_PROFILE"], "work");
    assert_eq!(home["env"]["AWS_PROFILE"], "home");
    assert_ne!(work["pid"], home["pid"]);
    assert_eq!(work["pid"], again["pid"]);
    assert_contains(&world.run(&["status"]), "differ in AWS_PROFILE");
}

fn name_arguments_version_and_capabilities_each_keep_sessions_apart() {
    let world = World::new();
    let mut base = world.launch().open();
    let server = base.server();
    for (difference, other) in [
        ("name", world.launch().name("other")),
        ("arguments", world.launch().flags(&["--unused"])),
        ("version", world.launch().version("2025-06-18")),
        ("capabilities", world.launch().capability("sampling")),
        ("an empty variable", world.launch().env("EMPTY", "")),
        (
            "a client's credential",
            world.launch().env("CLAUDE_CODE_OAUTH_TOKEN", "x"),
        ),
        (
            "a session token",
            world.launch().env("AWS_SESSION_TOKEN", "x"),
        ),
    ] {
        assert_ne!(other.open().server(), server, "{difference}");
    }
    assert_eq!(world.launch().open().server(), server);
}

fn the_server_is_offered_its_clients_version_and_capabilities() {
    let world = World::new();
    let mut client = world
        .launch()
        .version("2025-06-18")
        .capability("sampling")
        .spawn();
    assert_eq!(client.handshake()["protocolVersion"], "2025-06-18");
    let hello = &world.fixture.journal().received("initialize")[0]["params"];
    assert_eq!(hello["capabilities"], json!({"sampling": {}}));
}

fn codexs_offer_to_pool_does_not_keep_its_first_thread_apart() {
    let world = World::new();
    let server_for = |capabilities| {
        let mut client = world.launch().spawn();
        let params = json!({"protocolVersion": "2025-06-18", "capabilities": capabilities});
        client.succeed("initialize", params);
        (client.server(), client)
    };
    let first = server_for(json!({"extensions": {"codex/connection-lease": {}}}));
    assert_eq!(server_for(json!({})).0, first.0);
    assert_ne!(server_for(json!({"extensions": {"other": {}}})).0, first.0);
}

fn a_folder_that_was_made_again_gets_a_new_process() {
    let world = World::new();
    let folder = world.dir("clone");
    let mut before = world.launch().cwd(&folder).open();
    fs::remove_dir(&folder).unwrap();
    fs::create_dir(&folder).unwrap();
    assert_ne!(world.launch().cwd(&folder).open().server(), before.server());
}

fn the_canonical_cwd_is_in_the_key() {
    let world = World::new();
    let (elsewhere, link) = (world.dir("elsewhere"), world.dir("links").join("project"));
    symlink(world.dir("project"), &link).unwrap();
    let mut here = world.launch().open();
    let mut there = world.launch().cwd(&elsewhere).env("PWD", "/stale").open();
    assert_ne!(here.server(), there.server());
    let seen = there.whoami();
    assert_eq!(seen["cwd"].as_str(), elsewhere.to_str());
    assert_eq!(seen["env"]["PWD"], seen["cwd"]);
    assert_eq!(
        world.launch().cwd(&link).env("PWD", &link).open().server(),
        here.server()
    );
}

fn noise_is_left_out_of_the_key_and_of_the_environment() {
    const NOISE: [&str; 6] = [
        "SHLVL",
        "TERM",
        "TMUX_PANE",
        "KITTY_PID",
        "SSH_TTY",
        "CLAUDE_CODE_SESSION_ID",
    ];
    let world = World::new();
    let window = |value| {
        NOISE
            .iter()
            .fold(world.launch(), |launch, name| launch.env(name, value))
    };
    let (mut first, mut second) = (window("1").open(), window("2").open());
    assert_eq!(first.server(), second.server());
    let env = first.whoami()["env"].take();
    assert!(NOISE.iter().all(|name| env.get(name).is_none()), "{env}");
}

fn nothing_comes_from_the_daemons_own_environment() {
    let world = World::new();
    let mut starter = world.launch().env("FIRST_TOKEN", "of the first").open();
    assert_eq!(starter.whoami()["env"]["FIRST_TOKEN"], "of the first");
    let env = world.launch().open().whoami()["env"].take();
    let expected = ["HOME", "MCPOOL_HOME", "PATH", "PWD"];
    assert!(
        env.as_object()
            .unwrap()
            .keys()
            .all(|name| expected.contains(&&**name)),
        "{env}"
    );
}

fn keep_env_puts_noise_in_the_key_and_the_environment() {
    let world = World::new();
    let terminal = |value| {
        world
            .launch()
            .options(&["--keep-env", "TERM"])
            .env("TERM", value)
    };
    assert!(!share(&terminal("xterm"), &terminal("dumb")));
    assert_eq!(terminal("xterm").open().whoami()["env"]["TERM"], "xterm");
}

fn drop_env_takes_a_variable_out_of_both() {
    let world = World::new();
    let window = |value| {
        world
            .launch()
            .options(&["--drop-env", "TAB"])
            .env("TAB", value)
    };
    let (mut first, mut second) = (window("1").open(), window("2").open());
    assert_eq!(first.server(), second.server());
    assert_eq!(first.whoami()["env"].get("TAB"), None);
}

fn the_program_is_found_on_the_sessions_own_path() {
    let world = World::new();
    let _starter = world.launch().open();
    let bin = world.dir("bin");
    write_script(&world, &bin.join("own-server"));
    let launch = world.launch().server(&["own-server"]).env("PATH", &bin);
    assert!(share(&launch, &launch));
}

fn symlinked_path_directories_are_joined() {
    let world = World::new();
    let shell = |name| {
        let link = world.dir("links").join(name);
        symlink(world.dir("bin"), &link).unwrap();
        world.launch().env("PATH", link)
    };
    assert!(share(&shell("one"), &shell("two")));
}

fn an_edited_executable_gets_a_new_process() {
    let world = World::new();
    let program = world.dir("bin").join("own-server");
    write_script(&world, &program);
    let launch = world
        .launch()
        .server(&[program.to_str().unwrap()])
        .scope("project");
    assert!(share(&launch, &launch));
    assert!(!share_across(&launch, || touch(&program), &launch));
}

fn an_edited_script_gets_a_new_process() {
    let world = World::new();
    let script = world.dir("project").join("server.sh");
    write_script(&world, &script);
    let launch = world.launch().server(&["sh", "server.sh"]).scope("project");
    assert!(share(&launch, &launch));
    assert!(!share_across(&launch, || touch(&script), &launch));
}

fn a_new_or_edited_dotenv_gets_a_new_process() {
    let world = World::new();
    let dotenv = world.dir("project").join(".env");
    let launch = world.launch().scope("project");
    assert!(!share_across(
        &launch,
        || fs::write(&dotenv, "A=1").unwrap(),
        &launch
    ));
    assert!(!share_across(&launch, || touch(&dotenv), &launch));
}

fn a_written_data_file_changes_nothing() {
    let world = World::new();
    let data = world.dir("project").join("notes.db");
    fs::write(&data, "").unwrap();
    let launch = world.launch().flags(&["notes.db"]);
    assert!(share_across(&launch, || touch(&data), &launch));
}

fn a_global_server_runs_at_home_for_every_project() {
    let world = World::new();
    let global = || world.launch().scope("global");
    assert!(share(&global(), &global().cwd(&world.dir("elsewhere"))));
    assert!(!share(&global(), &global().env("API_KEY", "another")));
    assert_eq!(
        global().open().whoami()["cwd"].as_str(),
        world.dir("home").to_str()
    );
}

fn a_session_follows_an_upgrade_behind_a_symlink() {
    let world = World::new();
    let link = world.dir("links").join("current");
    for version in ["v1", "v2"] {
        write_script(&world, &world.dir(version).join("own-server"));
    }
    symlink(world.dir("v1"), &link).unwrap();
    let program = link.join("own-server");
    let launch = world.launch().server(&[program.to_str().unwrap()]);
    let (mut caller, mut idle) = (launch.open(), launch.open());
    let old = caller.server();

    fs::remove_file(&link).unwrap();
    symlink(world.dir("v2"), &link).unwrap();
    fs::remove_dir_all(world.dir("v1")).unwrap();
    // The pause is the input here: a busy session does not look.
    let pause = || std::thread::sleep(std::time::Duration::from_secs(1));
    pause();
    let new = idle.server();
    assert_ne!(new, old);
    assert_eq!(caller.server(), old);

    let id = caller.begin("exit", json!({}));
    caller.pool_error(id);
    let id = caller.begin("echo", json!({}));
    assert_contains(&caller.pool_error(id), "not found");
    pause();
    assert_eq!(caller.server(), new);
}
