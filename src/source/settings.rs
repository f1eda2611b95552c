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

#[derive(Clone)]
pub struct SourceSettings {
    pub name: String,
    pub dialect: &'static Dialect,
    pub access: Access,
}

#[derive(Clone)]
pub enum Access {
    Portal(Endpoint),
    EvmNode(Box<RpcSettings>),
    FuelNode(Endpoint),
    Custom { program: PathBuf, arguments: Vec<String>, folder: PathBuf },
}

/// The sources of one chain. Makes no request yet. `calls` has the labels `source` and `method`.
pub fn open(
    sources: Vec<SourceSettings>,
    calls: &IntCounterVec,
) -> Result<Vec<NamedSource>, Failure> {
    let calibration = Arc::default();
    let open_one = |SourceSettings { name, dialect, access }| {
        let source: Arc<dyn Source> = match access {
            Access::Portal(endpoint) => {
                Arc::new(Portal::new(Remote::new(&name, &endpoint)?, dialect))
            }
            Access::EvmNode(settings) => Rpc::open(*settings, calls.clone(), &calibration)?,
            Access::FuelNode(endpoint) => Arc::new(FuelNode::new(&name, &endpoint)?),
            Access::Custom { program, arguments, folder } => {
                Arc::new(Portal::new(Command::new(program, arguments, folder), dialect))
            }
        };
        Ok(NamedSource { name, source })
    };
    sources.into_iter().map(open_one).collect()
}
