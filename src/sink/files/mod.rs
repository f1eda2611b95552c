//! The file sink: finalized blocks in chunks, each a folder named for its range. The names alone
//! say what is stored.

mod chunk;
mod folder;
mod lease;
mod owner;
mod parquet;
mod sink;
mod text;
mod writer;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

pub(super) use self::folder::missing;
pub use self::sink::Files;
use self::{folder::Folder, lease::Lease};

#[derive(Clone)]
pub struct FileSettings {
    pub location: Location,
    pub format: FileFormat,
    pub chunk_bytes: usize,
    pub chunk_age: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FileFormat {
    #[default]
    Parquet,
    Csv,
    Jsonl,
}

impl FileFormat {
    fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
            Self::Jsonl => "jsonl",
        }
    }
}

#[derive(Clone)]
pub enum Location {
    Local(PathBuf),
    /// `variables` are those that start with `AWS_`.
    S3 {
        bucket: String,
        prefix: String,
        variables: Vec<(String, String)>,
    },
}

impl Location {
    pub fn parse(
        dest: &str,
        base: &Path,
        variables: Vec<(String, String)>,
    ) -> Result<Self, String> {
        match dest.split_once("://") {
            None if dest.is_empty() => Err("this is empty: name a folder".into()),
            None => Ok(Self::Local(base.join(dest))),
            Some((scheme, rest))
                if scheme.eq_ignore_ascii_case("s3")
                    && !rest.is_empty()
                    && !rest.starts_with('/') =>
            {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                Ok(Self::S3 {
                    bucket: bucket.into(),
                    prefix: prefix.trim_matches('/').into(),
                    variables,
                })
            }
            Some(_) => Err("squid cannot write there: name a folder, or s3://bucket/prefix".into()),
        }
    }

    /// A folder that nothing has created yet.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Local(path) if !path.exists())
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::S3 { bucket, prefix, .. } => write!(f, "s3://{bucket}/{prefix}"),
        }
    }
}
