//! The `mcpool` command on Linux, macOS and Windows: all that depends on the system, end to end.
//!
//! The other suites of the command go deeper, and watch processes in ways that only Linux has.

#[allow(dead_code, reason = "each suite uses its own part")]
#[path = "../fixture/wait.rs"]
mod wait;

mod commands;
mod ending;
mod server;
mod session;
mod sharing;
mod starting;
mod system;
mod world;

use libtest_mimic::{Arguments, Trial};

macro_rules! trials {
    ($($topic:ident::$test:ident,)*) => {
        vec![$(Trial::test(concat!(stringify!($topic), "::", stringify!($test)), || {
            $topic::$test();
            Ok(())
        })),*]
    };
}

fn main() -> std::process::ExitCode {
    server::take_role();
    let trials = trials![
        sharing::shims_that_start_together_share_one_process,
        sharing::different_credentials_do_not_share,
        sharing::the_case_of_a_variable_counts_except_on_windows,
        sharing::a_deep_home_has_one_daemon_under_any_spelling,
        sharing::large_messages_flow_both_ways_at_once,
        starting::a_script_on_the_path_gets_awkward_arguments_as_text,
        starting::a_configured_server_gets_a_plain_folder_and_a_short_environment,
        starting::replies_outlast_the_end_of_input,
        starting::a_daemon_that_cannot_start_is_explained_and_done_without,
        starting::a_direct_server_gives_its_exit_code_and_ends_with_its_shim,
        starting::a_filter_holds_with_no_daemon,
        ending::a_killed_server_costs_one_error,
        ending::a_killed_daemon_costs_one_error,
        ending::stop_leaves_nothing,
        ending::a_killed_daemon_leaves_nothing,
        ending::killed_shims_leave_nothing,
        commands::install_wraps_a_shell_line_that_works_and_uninstall_restores_it,
        commands::status_logs_and_doctor_see_the_pool,
        commands::the_demo_measures_both_sides,
        commands::serve_needs_its_token_and_follows_its_config,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
