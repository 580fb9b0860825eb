//! The limit on how many server names may run at once.

use serde::{Deserialize, Serialize};

/// What happens at the budget's limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BudgetMode {
    /// Nothing.
    #[default]
    Off,
    /// A warning near the limit, and no refusal.
    Warn,
    /// A warning near the limit, and a refusal past it.
    Enforce,
}

/// A budget that is enforced needs a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the budget mode is \"enforce\", but no limit is set. Set a limit, or choose another mode")]
pub struct MissingLimit;

/// A valid pair of limit and mode. The default is off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BudgetPolicy {
    pub(super) limit: Option<u32>,
    pub(super) mode: BudgetMode,
}

impl BudgetPolicy {
    /// With a limit and no mode, the mode is [`BudgetMode::Warn`].
    pub fn new(limit: Option<u32>, mode: Option<BudgetMode>) -> Result<Self, MissingLimit> {
        let mode = match (limit, mode) {
            (None, Some(BudgetMode::Enforce)) => return Err(MissingLimit),
            (_, Some(mode)) => mode,
            (Some(_), None) => BudgetMode::Warn,
            (None, None) => BudgetMode::Off,
        };
        Ok(Self { limit, mode })
    }

    /// The limit, if it forbids one more slot.
    pub(super) fn refuses(&self, reserved: u32) -> Option<u32> {
        self.limit
            .filter(|limit| self.mode == BudgetMode::Enforce && reserved >= *limit)
    }
}

/// Counts slots, and warns once as they near the limit.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub(super) struct Slots {
    pub(super) reserved: u32,
    pub(super) warned: bool,
}

impl Slots {
    /// Takes a slot. Returns the limit if this calls for a warning: at 75 %, once.
    pub(super) fn reserve(&mut self, policy: BudgetPolicy) -> Option<u32> {
        self.reserved += 1;
        let limit = policy.limit.filter(|_| policy.mode != BudgetMode::Off)?;
        let warns = !self.warned && u64::from(self.reserved) * 4 >= u64::from(limit) * 3;
        self.warned |= warns;
        warns.then_some(limit)
    }

    /// Gives a slot back. The warning is armed again below 37.5 %.
    pub(super) fn free(&mut self, policy: BudgetPolicy) {
        self.reserved -= 1;
        if u64::from(self.reserved) * 8 < u64::from(policy.limit.unwrap_or(0)) * 3 {
            self.warned = false;
        }
    }
}
