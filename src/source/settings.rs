//! How to reach a source, and the source that does.

use std::{path::PathBuf, sync::Arc};

use prometheus::IntCounterVec;

use super::{
    Failure, NamedSource, Source,
    fuel::FuelNode,
    http::Endpoint,
    portal::{Command, Portal, Remote},
    rpc::{Rpc, RpcSettings},
};
use crate::chain::Dialect;

pub struct SourceSettings {
    pub name: String,
    pub dialect: &'static Dialect,
    pub access: Access,
}

pub enum Access {
    Portal(Endpoint),
    EvmNode(Box<RpcSettings>),
    FuelNode(Endpoint),
    Custom { program: PathBuf, arguments: Vec<String>, folder: PathBuf },
}

impl SourceSettings {
    /// Makes no request yet. `calls` has the labels `source` and `method`.
    pub fn open(self, calls: &IntCounterVec) -> Result<NamedSource, Failure> {
        let source: Arc<dyn Source> = match self.access {
            Access::Portal(endpoint) => {
                Arc::new(Portal::new(Remote::new(&endpoint)?, self.dialect))
            }
            Access::EvmNode(settings) => Arc::new(Rpc::new(*settings, calls.clone())?),
            Access::FuelNode(endpoint) => Arc::new(FuelNode::new(&endpoint)?),
            Access::Custom { program, arguments, folder } => {
                Arc::new(Portal::new(Command::new(program, arguments, folder), self.dialect))
            }
        };
        Ok(NamedSource { name: self.name, source })
    }
}
