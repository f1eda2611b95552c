//! The text files that users write: manifests, ABIs, schemas, mappings and `.env`.

use std::{fs::File, io::Read, path::Path};

/// Room for some 300,000 addresses, or the largest build artifact.
const MAX_BYTES: u64 = 16 << 20;

/// The error goes after the file's name.
pub fn read(path: &Path) -> Result<String, String> {
    let mut bytes = vec![];
    let opened = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    opened.map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("is larger than the limit of {} MB", MAX_BYTES >> 20));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        (text, _, true) => {
            let line = line_at(&text, text.find('\u{fffd}').unwrap_or(0));
            Err(format!("is not UTF-8 on line {line}: save it as UTF-8"))
        }
    }
}

/// The line, counted from 1, that holds a byte.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}
