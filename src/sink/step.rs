//! One step of a migration.

use anyhow::{Result, bail};
use itertools::Itertools;

/// Who may take a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    /// `squid process` takes it by itself.
    Safe,
    /// It needs `squid migrate`.
    Deliberate,
    /// It needs `--allow-data-loss` too.
    Lossy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub words: String,
    pub sql: Vec<String>,
    pub risk: Risk,
}

/// Refuses steps that are riskier than `allowed`, and a process that would undo `squid migrate`.
pub fn check_risk(chain: &str, steps: &[Step], allowed: Risk, is_superseded: bool) -> Result<()> {
    if allowed == Risk::Safe && is_superseded {
        bail!(
            "chain {chain} has been migrated away from this manifest: start with the new one, or \
             run `squid migrate` to go back"
        );
    }
    let refused = steps.iter().filter(|step| step.risk > allowed).collect_vec();
    let command = match refused.iter().map(|step| step.risk).max() {
        None => return Ok(()),
        Some(Risk::Lossy) => "squid migrate --allow-data-loss",
        Some(_) => "squid migrate",
    };
    let list = refused.iter().map(|step| format!("\n  - {}", step.words)).join("");
    bail!(
        "the manifest no longer matches what is stored for chain {chain}. It would take \
         this:{list}\nRun `{command}`, or change the manifest back."
    )
}
