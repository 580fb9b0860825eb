//! Linux and macOS.

mod closing;
#[cfg(target_os = "linux")]
mod linux;
mod roles;
mod starting;
mod streams;
mod support;

use libtest_mimic::Trial;
use mcpool_driver::process::{Keeper, run_keeper_if_asked};

pub fn take_role() {
    roles::play_forgetful_host_if_asked();
    run_keeper_if_asked();
    roles::play_if_asked();
}

pub fn all() -> Vec<Trial> {
    let mut trials = Vec::new();
    macro_rules! with_and_without_keeper {
        ($($test:path),+ $(,)?) => {
            add!(trials, "::keeper", Keeper::this_program(), $($test),+);
            add!(trials, "::no_keeper", Keeper::None, $($test),+);
        };
    }
    with_and_without_keeper!(
        closing::a_polite_server_gets_no_signal,
        closing::sigterm_comes_before_sigkill,
        closing::a_stubborn_tree_is_killed,
        closing::kill_now_skips_sigterm,
        closing::a_crash_is_seen_while_a_child_lives,
        closing::a_tree_past_the_sweep_limits_is_killed,
        closing::dropping_the_child_kills_the_tree,
        closing::dropping_the_close_kills_the_tree,
        closing::dropping_the_spawn_leaves_nothing,
        closing::killing_the_host_kills_the_tree,
        closing::killing_the_host_lets_a_polite_server_finish,
        starting::the_recipe_is_followed,
        starting::nothing_of_the_host_is_inherited,
        starting::errors_name_cause_and_remedy,
        starting::running_out_of_descriptors_is_explained,
    );
    add!(
        trials,
        "",
        Keeper::this_program(),
        closing::killing_the_keeper_kills_the_server,
        closing::the_keeper_cleans_up_on_sigterm_alone,
        starting::a_program_that_is_no_keeper_is_an_error,
        starting::a_detached_program_leaves_us,
        streams::an_end_behind_a_short_read_is_seen,
        streams::no_wake_up_is_lost,
        streams::both_directions_fill_at_once,
        streams::a_blocked_write_fails_when_the_reader_leaves,
        streams::tasks_and_timers_run,
    );
    #[cfg(target_os = "linux")]
    {
        with_and_without_keeper!(linux::no_signal_setting_or_descriptor_is_inherited);
        add!(
            trials,
            "",
            Keeper::this_program(),
            linux::the_keeper_holds_nothing_of_the_server,
            linux::a_keeper_starts_after_its_file_is_replaced
        );
    }
    trials
}
