//! A chunk that is being written: one file for each table, in a folder that readers do not look in.

use std::{
    fs::{
        File, {self},
    },
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result};

use super::{FileFormat, folder::MARKER, parquet::ParquetFile, text::TextFile};
use crate::{
    chain::Plan,
    model::{
        BlockRef, BlockRows,
        table::{Rows, Table},
    },
    sink::format::{self, Stored},
};

/// Over all tables. Parquet writes a row group at a time.
const BUFFERED_BYTES: usize = 16 << 20;

pub(super) trait TableFile: Send {
    fn write(&mut self, table: &Table, rows: &[Rows]) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<File>;
}

pub struct OpenChunk {
    plan: Arc<Plan>,
    folder: PathBuf,
    format: FileFormat,
    files: Vec<Box<dyn TableFile>>,
    buffered: Vec<Vec<Rows>>,
    buffered_bytes: usize,
    has_misfits: bool,
    /// Of its rows, before they are encoded.
    pub bytes: usize,
    pub last: Option<BlockRef>,
}

impl OpenChunk {
    /// With `is_wide`, Parquet has 64 bits for each index.
    pub fn new(
        plan: Arc<Plan>,
        folder: PathBuf,
        format: FileFormat,
        is_wide: bool,
    ) -> Result<Self> {
        fs::create_dir_all(&folder)?;
        let open = |(at, table): (usize, &Table)| -> Result<Box<dyn TableFile>> {
            let file = File::create(folder.join(format!("{at}.part")))?;
            Ok(match format {
                FileFormat::Parquet if is_wide => {
                    Box::new(ParquetFile::new(file, &table.widened())?)
                }
                FileFormat::Parquet => Box::new(ParquetFile::new(file, table)?),
                text => Box::new(TextFile::new(file, table, text)?),
            })
        };
        let files = plan
            .tables
            .iter()
            .enumerate()
            .map(open)
            .collect::<Result<_>>()
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(Self {
            buffered: vec![vec![]; plan.tables.len()],
            plan,
            folder,
            format,
            files,
            buffered_bytes: 0,
            has_misfits: false,
            bytes: 0,
            last: None,
        })
    }

    pub fn add(&mut self, part: &BlockRows) -> Result<()> {
        for (buffer, rows) in
            self.buffered.iter_mut().zip(&part.rows).filter(|(_, rows)| !rows.is_empty())
        {
            let rows = rows.open().into_owned();
            self.buffered_bytes += rows.as_bytes().len();
            self.bytes += rows.as_bytes().len();
            buffer.push(rows);
        }
        self.last = part.last.clone().or(self.last.take());
        if self.buffered_bytes >= BUFFERED_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.buffered_bytes = 0;
        for ((file, table), rows) in self
            .files
            .iter_mut()
            .zip(&self.plan.tables)
            .zip(&mut self.buffered)
            .filter(|(_, rows)| !rows.is_empty())
        {
            self.has_misfits |= table.holds_misfits();
            file.write(table, &std::mem::take(rows))
                .with_context(|| format!("cannot write to {}", self.folder.display()))?;
        }
        Ok(())
    }

    /// Leaves the files whole, on the disk and under their names.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        let context = || format!("cannot write to {}", self.folder.display());
        for file in self.files {
            file.finish().and_then(|file| Ok(file.sync_all()?)).with_context(context)?;
        }
        let marker = File::create(self.folder.join(MARKER))?;
        serde_json::to_writer(&marker, &self.last.as_ref().map(format::BlockRef::of))
            .with_context(context)?;
        marker.sync_all()?;
        for (at, table) in self.plan.tables.iter().enumerate() {
            let part = self.folder.join(format!("{at}.part"));
            // Misfits are rare, and each file costs an upload.
            if table.holds_misfits() && !self.has_misfits {
                fs::remove_file(part)?;
                continue;
            }
            fs::rename(
                part,
                self.folder.join(format!("{}.{}", table.name, self.format.extension())),
            )?;
        }
        Ok(())
    }
}
