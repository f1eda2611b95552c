//! One step of a migration.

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
