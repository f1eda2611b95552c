//! Sets the cfg `shared` where the optional test material lies beside the checkout, so that the
//! tests that need it show as ignored elsewhere.

use std::{
    env, fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::SystemTime,
};

const MARKER: &str = "../shared/corpus/replay.py";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(shared)");
    let watched = if Path::new(MARKER).exists() {
        println!("cargo::rustc-cfg=shared");
        MARKER.into()
    } else {
        folder_that_changes_once_there().unwrap_or_else(|_| "build.rs".into())
    };
    println!("cargo::rerun-if-changed={}", watched.display());
}

/// Cargo rebuilds every time for a watched path that is missing. In a watched folder it overlooks a
/// link for as long as that leads nowhere.
fn folder_that_changes_once_there() -> io::Result<PathBuf> {
    let folder = Path::new(&env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?).join("watched");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir(&folder)?;
    symlink(std::path::absolute(MARKER)?, folder.join("marker"))?;
    fs::File::open(&folder)?.set_modified(SystemTime::UNIX_EPOCH)?;
    Ok(folder)
}
