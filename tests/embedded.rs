//! The Postgres that squid runs by itself.

use std::{
    fs,
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use axum::{Router, http::Uri};
use sha2::{Digest, Sha256};
use sqlx::Connection;

use crate::{
    sim::{Chain, RUNTIME, Server, serve},
    support::{Project, eventually},
};

fn count(project: &Project) -> String {
    let output =
        project.command(&["sql", "--csv", "select count(*) from transfers"]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().lines().last().unwrap_or_default().into()
}

fn port(project: &Project) -> u16 {
    fs::read_to_string(project.path(".squid/port")).unwrap().parse().unwrap()
}

#[test]
fn the_example_needs_no_set_up_and_survives_a_kill() {
    let (project, chain) =
        (Project::without_database(include_str!("../squid.example.yaml")), Chain::new(1));
    let (portal, node) = (Server::portal(chain.mine(40)), Server::node(&chain));
    project.set("PORTAL_URL", &portal.url).set("RPC_URL", &node.url).set("FROM_BLOCK", 0);
    fs::set_permissions(project.path(""), fs::Permissions::from_mode(0o700)).unwrap();
    let squid = project.start("process");
    squid.wait_for_log("embedded Postgres in");
    eventually(|| count(&project), chain.transfers().len().to_string());
    assert!(project.run("status").succeeds().stdout.contains(".squid"));

    assert_eq!(fs::metadata(project.path(".squid")).unwrap().permissions().mode() & 0o077, 0);
    let stranger = format!("postgres://squid:guess@127.0.0.1:{}/postgres", port(&project));
    let refusal = RUNTIME.block_on(sqlx::PgConnection::connect(&stranger)).unwrap_err();
    assert!(refusal.to_string().contains("password authentication failed"), "{refusal}");

    drop(squid);
    let squid = project.start("process");
    squid.wait_for_log("resuming chain eth after block 40");
    eventually(|| count(&project), chain.reorg(3).transfers().len().to_string());
    squid.stop().succeeds();
    assert!(TcpStream::connect(("127.0.0.1", port(&project))).is_err(), "Postgres is left running");

    project.write(".squid/postgres/data/PG_VERSION", "9");
    project.run("sql select").fails(1, &["needs Postgres 9"]);
}

/// An archive whose programs are shell scripts, each made from its name.
fn archive(script: impl Fn(&str) -> String) -> Vec<u8> {
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(vec![], flate2::Compression::fast()));
    for (name, kind) in [
        ("", tar::EntryType::dir()),
        ("initdb", tar::EntryType::file()),
        ("postgres", tar::EntryType::file()),
    ] {
        let script =
            if name.is_empty() { String::new() } else { format!("#!/bin/sh\n{}\n", script(name)) };
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_size(script.len() as u64);
        archive
            .append_data(&mut header, format!("postgresql/bin/{name}"), script.as_bytes())
            .unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

/// A project that has to download Postgres, and the folder that it goes to.
fn without_programs(mirror: &str) -> (Project, tempfile::TempDir) {
    let (project, cache) =
        (Project::without_database("chains: {eth: {}}"), tempfile::tempdir().unwrap());
    fs::set_permissions(&cache, fs::Permissions::from_mode(0o755)).unwrap();
    project
        .set("SQUID_POSTGRES_BIN", "/nowhere")
        .set("SQUID_POSTGRES_MIRROR", mirror)
        .set("XDG_CACHE_HOME", cache.path().display());
    (project, cache)
}

#[test]
fn a_download_that_lacks_a_library_gives_the_loaders_words_and_the_remedy() {
    const LOADER: &str = "error while loading shared libraries: libxml2.so.2";
    let archive = archive(|name| match name {
        "postgres" => format!("echo '{LOADER}' >&2; exit 127"),
        _ => "exit 0".into(),
    });
    let (mirror, _server) =
        serve(Router::new().fallback(
            async move |uri: Uri| match uri.path().ends_with(".sha256") {
                true => const_hex::encode(Sha256::digest(&archive)).into_bytes(),
                false => archive,
            },
        ));
    let (project, _cache) = without_programs(&mirror);
    for downloads in [true, false] {
        let outcome =
            project.run("sql select").fails(1, &[LOADER, "install Postgres", "database.url"]);
        assert_eq!(outcome.stderr.contains("downloading Postgres"), downloads);
    }
}

#[test]
fn without_programs_it_downloads_them_once_and_checks_them() {
    let programs: PathBuf = Project::new("")
        .rows("select setting from pg_config where name = 'BINDIR'")[0]
        .clone()
        .into();
    let archive = archive(|name| format!("exec '{}' \"$@\"", programs.join(name).display()));
    let downloads = Arc::new(AtomicUsize::new(0));
    let counter = downloads.clone();
    let (mirror, _server) = serve(Router::new().fallback(async move |uri: Uri| {
        match uri.path().ends_with(".sha256") {
            // The first is spoilt on its way.
            true => const_hex::encode(Sha256::digest(
                &archive[usize::from(counter.fetch_add(1, Relaxed) == 0)..],
            ))
            .into_bytes(),
            false => archive,
        }
    }));
    let (project, _cache) = without_programs(&mirror);
    project.run("sql select(6*7)").fails(1, &["does not match its checksum", "database.url"]);
    assert!(
        project.run("sql select(6*7)").fails(0, &["downloading Postgres"]).stdout.contains("42")
    );
    // The stand-in's data has the real programs' version, which may not be that of the download.
    fs::remove_dir_all(project.path(".squid")).unwrap();
    assert!(project.run("sql select(6*7)").succeeds().stdout.contains("42"));
    assert_eq!(downloads.load(Relaxed), 2);
}

#[test]
fn a_container_never_falls_back_to_it() {
    let project = Project::without_database("chains: {eth: {}}");
    project.set("SQUID_NO_EMBEDDED", 1).run("sql select").fails(2, &["DB_URL"]);
    assert!(!project.path(".squid").exists());
}
