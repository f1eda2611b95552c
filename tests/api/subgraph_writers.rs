//! Mappings and handlers that fill a subgraph's schema.

use serde_json::json;

use super::{Api, with_api};
use crate::{
    mappings::mine_values,
    sim::{Chain, Server},
    support::{Project, TRANSFERS, manifest},
};

const SCHEMA: &str = r#"
type Holder @entity { id: Bytes! total: Int8! gifts: [Gift!]! last: Deed friend: Holder }
interface Deed { id: Int8! }
type Gift implements Deed @entity(immutable: true) { id: Int8! at: Timestamp! to: Holder! }"#;

/// Totals start above what a JavaScript number can hold.
const MAPPING: &str = r#"
insert into gift (id, at, to_id) select value, block_timestamp, "to" from batch_transfers;
insert into holder (id, total, gifts, last_id, friend_id)
select "to", 9007199254740992 + sum(value), array_agg(value order by block_number, log_index), max(value), min("from")
from batch_transfers group by 1
on conflict (id) do update set total = holder.total + excluded.total - 9007199254740992,
    gifts = holder.gifts || excluded.gifts, last_id = excluded.last_id;"#;

const HANDLER: &str = r#"
import { on } from "squid";
on("transfers", ({ event, db }) => {
  const [id, to] = [String(event.value), "0x" + event.to.slice(2).toUpperCase()];
  db.Gift.set({ id, at: event.blockTimestamp, toId: to });
  const { total, gifts } = db.Holder.get(to) ?? { total: 2n ** 53n, gifts: [] };
  db.Holder.set({ id: to, total: total + event.value, gifts: [...gifts, id], lastId: id, friendId: event.from });
});"#;

fn project(writer: &str, chain: &Chain) -> (Project, Server) {
    let manifest = with_api("dialect: thegraph", &manifest(&[TRANSFERS, writer]));
    let project = Project::new(&format!("entities: schema.graphql\n{manifest}"));
    let portal = Server::portal(chain);
    project.write("schema.graphql", SCHEMA).write("m.sql", MAPPING).write("h.ts", HANDLER);
    project.set("PORTAL_URL", &portal.url);
    (project, portal)
}

#[test]
fn both_store_every_type_across_a_restart_and_a_reorg() {
    for writer in ["mappings: [m.sql]", "handlers: h.ts"] {
        let chain = Chain::new(1).with_finality(20);
        mine_values(&chain, &[9]);
        let (project, _portal) = project(writer, &chain);
        let first = project.start("process");
        project.wait_for_head("eth", &chain);
        first.stop().succeeds();
        let _second = project.start("process");
        mine_values(&chain, &[50]);
        project.wait_for_head("eth", &chain);
        mine_values(chain.rewind(1), &[10]);
        mine_values(&chain, &[12]);
        project.wait_for_head("eth", &chain);

        let api = Api::start(&project, "serve");
        assert_eq!(
            api.field("holders { total gifts { id } last { id } friend { id } }"),
            json!([{
                "total": "9007199254741023", "gifts": [{"id": "9"}, {"id": "10"}, {"id": "12"}],
                "last": {"id": "12"}, "friend": null,
            }]),
            "{writer}"
        );
        let stored = r#"select extract(epoch from block_timestamp)::bigint * 1000000 || ' ' || "to" from transfers where value = 9"#;
        let gift = api.field("gift(id: 9) { at to { id } }");
        let served = format!("{} {}", gift["at"], gift["to"]["id"]).replace('"', "");
        assert_eq!(project.rows(stored), [served], "{writer}");
    }
}

#[test]
fn an_id_in_another_form_is_refused() {
    let chain = Chain::new(1);
    mine_values(&chain, &[9]);
    let (mapped, _portal) = project("mappings: [m.sql]", &chain);
    mapped.write(
        "m.sql",
        MAPPING.replace(r#"select "to","#, r#"select decode(substr("to", 3), 'hex'),"#),
    );
    mapped.set("TO", 1).run("process").fails(1, &["m.sql:3", "lowercase_0x_hex_in_id"]);
    let refusal = mapped.try_rows("insert into gift values ('09', now(), '0x')").unwrap_err();
    assert!(refusal.contains("whole_number_in_id"), "{refusal}");

    for (right, wrong, words) in [
        ("String(event.value)", "'a'", "Gift.id takes a whole number"),
        ("toId: to", "toId: 'eth-' + to", "Gift.toId takes 0x hex"),
        ("2n ** 53n", "2n ** 63n", "Holder.total takes a bigint of 64 bits"),
    ] {
        let (handled, _portal) = project("handlers: h.ts", &chain);
        handled.write("h.ts", HANDLER.replace(right, wrong));
        handled.set("TO", 1).run("process").fails(1, &[words]);
    }
}

#[test]
fn a_change_of_dialect_is_a_migration_that_drops_the_foreign_keys() {
    let (project, _portal) = project("", &Chain::new(1));
    let keys =
        "select count(*) from pg_constraint where contype = 'f' and conrelid = 'gift'::regclass";
    project.edit("squid.yaml", "dialect: thegraph", "dialect: openreader");
    project.run("migrate").succeeds();
    assert_eq!(project.rows(keys), ["1"]);
    project.edit("squid.yaml", "dialect: openreader", "dialect: thegraph");
    project.run("migrate").succeeds();
    assert_eq!(project.rows(keys), ["0"]);
}
