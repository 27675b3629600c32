//! Decides when garbage is collected after an apply.

use std::{collections::BTreeSet, time::Duration};

use providerctl_fs::durable;
use workspace::{LockfileSummary, Machine};

use super::{GcMode, collect_garbage, is_older};
use crate::Plan;

/// The file in the state directory whose modification time is that of the last collection.
const TIMESTAMP_FILE: &str = "last-gc";

/// Time between two collections, unless an apply drops a pin.
const GC_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);

/// The garbage collection that may follow one apply.
#[derive(Debug)]
pub struct AutomaticGc {
    machine: Machine,
    drops_pin: bool,
}

impl AutomaticGc {
    /// Prepares the collection for `plan`. Returns `None` if the plan changes nothing.
    pub fn prepare(plan: &Plan) -> Option<Self> {
        fn list_pins(lockfile: &LockfileSummary) -> BTreeSet<&package::Pin> {
            lockfile.packages.values().flat_map(|package| &package.pins).collect()
        }
        (!plan.is_empty()).then(|| Self {
            machine: plan.workspace().machine.clone(),
            drops_pin: !list_pins(&plan.base.ledger.lockfile)
                .is_subset(&list_pins(&plan.transaction.lockfile)),
        })
    }

    /// Collects garbage if a collection is due. Must be called after the plan is applied.
    ///
    /// Errors are ignored: the apply has succeeded, and `providerctl gc` reports them.
    pub fn run(self) {
        let timestamp_path = self.machine.dirs.state.join(TIMESTAMP_FILE);
        let is_due = self.drops_pin || is_older(&timestamp_path, GC_INTERVAL);
        if is_due || !timestamp_path.exists() {
            _ = durable::write_unsynced(&timestamp_path, b"\n");
        }
        if is_due {
            _ = collect_garbage(&self.machine, GcMode::Automatic, &());
        }
    }
}
