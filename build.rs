//! Sets a cfg for each optional thing that tests need and that is there, so that those tests show
//! as ignored elsewhere: `shared` for the material beside the checkout, and `clickhouse` for an
//! engine.

use std::{
    env, fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::SystemTime,
};

fn main() {
    set_if_there("shared", "../shared/corpus/replay.py");
    set_if_there("clickhouse", "target/chdb/pyvenv.cfg");
    println!("cargo::rerun-if-env-changed=CLICKHOUSE_URL");
    if env::var_os("CLICKHOUSE_URL").is_some() {
        println!("cargo::rustc-cfg=clickhouse");
    }
}

fn set_if_there(cfg: &str, marker: &str) {
    println!("cargo::rustc-check-cfg=cfg({cfg})");
    let watched = if Path::new(marker).exists() {
        println!("cargo::rustc-cfg={cfg}");
        marker.into()
    } else {
        folder_that_changes_once_there(cfg, marker).unwrap_or_else(|_| "build.rs".into())
    };
    println!("cargo::rerun-if-changed={}", watched.display());
}

/// Cargo rebuilds every time for a watched path that is missing. In a watched folder it overlooks a
/// link for as long as that leads nowhere.
fn folder_that_changes_once_there(name: &str, marker: &str) -> io::Result<PathBuf> {
    let folder = Path::new(&env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?).join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir(&folder)?;
    symlink(std::path::absolute(marker)?, folder.join("marker"))?;
    fs::File::open(&folder)?.set_modified(SystemTime::UNIX_EPOCH)?;
    Ok(folder)
}
