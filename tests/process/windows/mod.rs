//! Windows.

mod closing;
mod roles;
mod starting;
mod streams;

use libtest_mimic::Trial;
use mcpool_driver::process::{Keeper, run_keeper_if_asked};

pub fn take_role() {
    run_keeper_if_asked();
    roles::play_if_asked();
}

pub fn all() -> Vec<Trial> {
    let mut trials = Vec::new();
    add!(
        trials,
        "",
        Keeper::None,
        closing::a_polite_server_finishes,
        closing::a_stubborn_tree_is_killed,
        closing::a_crash_is_seen_while_a_child_lives,
        closing::dropping_the_child_kills_the_tree,
        closing::dropping_the_close_kills_the_tree,
        closing::a_detached_descendant_stays_in_the_job,
        starting::the_recipe_is_followed,
        starting::a_batch_file_is_found_and_its_arguments_stay_text,
        starting::errors_name_cause_and_remedy,
        starting::a_detached_program_leaves_us,
        starting::a_detached_program_holds_no_pipe_of_ours,
        starting::paths_become_file_uris,
        streams::no_wake_up_is_lost,
        streams::both_directions_fill_at_once,
        streams::a_blocked_write_fails_when_the_reader_leaves,
        streams::what_was_written_outlasts_the_drop,
        streams::a_drop_releases_blocked_threads,
    );
    // Wine's `cmd.exe` expands `%` by other rules than Windows's, so std's escaping fails there.
    let under_wine = std::env::var_os("WINECONFIGDIR").is_some();
    let mut native = Vec::new();
    add!(
        native,
        "",
        Keeper::None,
        starting::a_batch_file_expands_no_variable_in_an_argument
    );
    trials.extend(
        native
            .into_iter()
            .map(|it| it.with_ignored_flag(under_wine)),
    );
    trials
}
