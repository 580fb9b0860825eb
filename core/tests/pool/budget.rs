//! The limit on server names.

use mcpool_core::BudgetMode::{self, Enforce, Off, Warn};
use mcpool_core::BudgetPolicy;
use mcpool_core::pool::{MissingLimit, Options, Pool};

use crate::scene::{A, A2, B, PRIVATE, Scene};

const REFUSED: &str = r#"refuse budget reserved=1 limit=1; emit refused-batch names=["b"]"#;

fn limited(limit: u32, mode: BudgetMode) -> Scene {
    let budget = BudgetPolicy::new(Some(limit), Some(mode)).unwrap();
    Scene::with(Options {
        budget,
        ..Options::default()
    })
}

/// The one slot is taken by a start of `A`.
fn full() -> Scene {
    let mut scene = limited(1, Enforce);
    scene.acquire(1, A, "emit budget-warning; spawn");
    scene
}

#[test]
fn a_limit_alone_warns_and_enforcing_needs_one() {
    let mode = |limit, mode| {
        let budget = BudgetPolicy::new(limit, mode)?;
        Ok(Pool::new(Options {
            budget,
            ..Options::default()
        })
        .budget()
        .mode)
    };
    assert_eq!(mode(None, None), Ok(Off));
    assert_eq!(mode(Some(3), None), Ok(Warn));
    assert_eq!(mode(Some(3), Some(Off)), Ok(Off));
    assert_eq!(mode(None, Some(Enforce)), Err(MissingLimit));
}

#[test]
fn only_enforcing_refuses() {
    limited(1, Off)
        .acquire(1, A, "spawn")
        .acquire(2, B, "spawn");
    limited(1, Warn)
        .acquire(1, A, "emit budget-warning; spawn")
        .acquire(2, B, "spawn");
    full().acquire(2, B, REFUSED);
}

#[test]
fn a_name_holds_one_slot_until_its_last_entry_is_gone() {
    let mut scene = full();
    scene
        .acquire(2, A2, "spawn")
        .acquire(3, PRIVATE, "spawn")
        .on("gone spawn=1", "close; refuse; remove")
        .on("gone spawn=2", "close; refuse; remove")
        .on("lost spawn=3", "close")
        .acquire(4, B, REFUSED);
    let budget = scene.pool.budget();
    assert_eq!(
        (budget.reserved, budget.refused),
        (["a".into()].into(), ["b".into()].into())
    );
    scene
        .on("gone spawn=3", "refuse; remove")
        .acquire(4, B, "emit budget-warning; spawn");
    assert_eq!(scene.pool.budget().refused, [].into());
}

#[test]
fn a_name_is_not_a_prefix_of_another() {
    full().acquire(
        2,
        &B.replace("\"b\"", "\"a::b\""),
        "refuse budget; emit refused-batch",
    );
}

#[test]
fn the_warning_fires_at_three_quarters_and_is_armed_again_below_three_eighths() {
    for (left, expected) in [
        (3, "spawn"),
        (2, "emit budget-warning reserved=6 limit=8; spawn"),
    ] {
        let mut scene = limited(8, Warn);
        let mut names = 0..;
        let mut add = |scene: &mut Scene, expected| {
            let name = names.next().unwrap();
            let target = format!(r#"name="{name}" key={name} transport="stdio""#);
            scene.on(
                &format!("acquire lease={name} session=1 {target}"),
                expected,
            );
        };
        (0..5).for_each(|_| add(&mut scene, "spawn"));
        add(&mut scene, "emit budget-warning reserved=6 limit=8; spawn");
        add(&mut scene, "spawn");
        for spawn in left + 1..=7 {
            scene.on(&format!("gone spawn={spawn}"), "close; refuse; remove");
        }
        (left..5).for_each(|_| add(&mut scene, "spawn"));
        add(&mut scene, expected);
    }
}

#[test]
fn budget_refusals_that_come_together_are_one_batch_unique_by_name() {
    let c = r#"name="c" key=4 transport="stdio""#;
    full()
        .on(
            &format!("acquire-all lease=2 session=1 {c} lease=3 session=1 {B} lease=4 session=1 {c} lease=5 session=77 {A}"),
            r#"refuse budget; refuse budget; refuse budget; refuse session-closed;
               emit refused-batch names=["b","c"] reserved=1 limit=1"#,
        );
}

#[test]
fn a_restart_takes_no_slot_past_the_limit() {
    full().on(
        &format!(r#"restart ticket=1 name="b" configured {B}"#),
        r#"emit refused-batch; restart-skipped reason="budget_would_exceed""#,
    );
}
