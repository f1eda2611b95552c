//! The addresses that earlier blocks have named.

use alloy_primitives::map::HashMap;

use super::{Announced, Announcer};

#[derive(Default)]
pub struct Announcements {
    pub children: HashMap<Announcer, Announced>,
    /// The addresses that have been read, by table.
    pub read: HashMap<usize, Announced>,
}
