//! The simulator on the real core: scripts, random runs, exploration and the command.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use mcpool_sim::{
    Action, Bounds, ReplayError, Script, Setup, Switch, Tally, WorldVerb, explore, replay,
    run_bytes, run_seed, shrink,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const SHORT_RUN: u64 = 1000;

fn script(name: &str) -> Script {
    Script::parse(&fs::read_to_string(format!("scripts/{name}.sim")).unwrap()).unwrap()
}

fn command(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_mcpool-sim"))
        .args(arguments)
        .output()
        .unwrap()
}

#[test]
fn every_script_gives_its_trace_and_ends_well_both_ways() {
    for file in fs::read_dir("scripts").unwrap() {
        let path = file.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let (trace, outcome) = replay(&script(name));
        assert_eq!(outcome, Ok(()), "{name}:\n{trace}");
        insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!(name, trace);
        });
        for ending in [WorldVerb::FinishIdle, WorldVerb::FinishDrain] {
            let mut script = script(name);
            script.actions.push(Action::World(ending));
            let (trace, outcome) = replay(&script);
            assert_eq!(outcome, Ok(()), "{name}:\n{trace}");
        }
    }
}

#[test]
fn the_docs_show_w77_as_it_is() {
    let docs = fs::read_to_string("../docs/simulator.md").unwrap();
    let trace = replay(&script("w77")).0;
    for shown in [
        fs::read_to_string("scripts/w77.sim").unwrap(),
        trace.to_string(),
        trace.mermaid(),
    ] {
        assert!(docs.contains(&shown), "docs/simulator.md lacks:\n{shown}");
    }
}

#[test]
fn a_short_run_is_clean_and_reaches_every_rare_state() {
    let mut total = Tally::default();
    for seed in 0..SHORT_RUN {
        let run = run_seed(seed);
        if let Some(violation) = run.violation {
            let (script, violation) = shrink(&run.script, &violation);
            panic!("seed {seed}: {violation}\n{script}");
        }
        total.add(&run.tally);
    }
    let missed: Vec<_> = total
        .rare_states()
        .filter(|(_, count)| *count == 0)
        .collect();
    assert_eq!(missed, []);
}

#[test]
fn every_interleaving_of_two_sessions_and_a_fault_is_clean() {
    let bounds = Bounds {
        sessions: 2,
        names: 1,
        configs: 2,
        faults: 1,
        calls: 0,
    };
    for setup in [false, true].map(|is_on| Setup::default().turn(Switch::Daemon, is_on)) {
        let found = explore(setup, bounds);
        assert_eq!(found.failure, None);
        assert!(
            found.states
                > explore(
                    setup,
                    Bounds {
                        faults: 0,
                        ..bounds
                    }
                )
                .states
        );
        assert!(found.transitions > found.states as u64, "no two paths met");
    }
}

#[test]
fn the_digest_follows_from_the_arguments() {
    let digest = |seed| {
        let output =
            String::from_utf8(command(&["run", "--seed", seed, "--runs", "10"]).stdout).unwrap();
        output
            .lines()
            .find(|line| line.starts_with("digest "))
            .unwrap()
            .to_owned()
    };
    assert_eq!(digest("1"), digest("1"));
    assert_ne!(digest("1"), digest("2"));
}

#[test]
fn a_step_that_cannot_happen_is_an_error() {
    let script = Script::parse("mcpool-sim 1\nc1 open a\np2 start").unwrap();
    assert_eq!(
        replay(&script).1,
        Err(ReplayError::Impossible(2, script.actions[1]))
    );
}

#[test]
fn a_bad_script_is_refused_with_its_line_and_a_remedy() {
    for (text, expected) in [
        (
            "mcpool-sim 2",
            "line 1: a script of this version begins with \"mcpool-sim 1\"",
        ),
        (
            "mcpool-sim 1\n\nc1 open z",
            "line 3: \"z\" is not one of a, a::b, b",
        ),
        (
            "mcpool-sim 1\nc256 call",
            "line 2: \"256\" is not a number from 0 to 255",
        ),
        (
            "mcpool-sim 1\ndrain\nset daemon",
            "line 3: settings must come before the first step",
        ),
    ] {
        assert_eq!(Script::parse(text).unwrap_err().to_string(), expected);
    }
}

#[test]
fn a_live_pools_record_replays_and_a_changed_one_fails() {
    let recorded = "../core/tests/data/version-1.trace";
    let output = command(&["replay", recorded, "--mermaid"]);
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stdout).contains("p3->>pool: connected spawn=3"));

    let folder = tempfile::tempdir().unwrap();
    let changed = folder.path().join("changed.trace");
    fs::write(
        &changed,
        fs::read_to_string(Path::new(recorded))
            .unwrap()
            .replace("grant lease=3", "grant lease=9"),
    )
    .unwrap();
    let output = command(&["replay", changed.to_str().unwrap()]);
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("grant lease=9"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(77), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_interleaving_is_clean_and_replays_from_its_text(choices in prop::collection::vec(any::<u8>(), 0..2048)) {
        let run = run_bytes(&choices);
        prop_assert_eq!(&run.violation, &None, "{}", run.script);
        let parsed = Script::parse(&run.script.to_string())?;
        prop_assert_eq!(&parsed, &run.script);
        prop_assert_eq!(replay(&parsed).1, Ok(()));
    }
}
