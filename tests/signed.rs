//! Signed transactions of each of Ethereum's types, from a node into Postgres.

use itertools::Itertools;

use crate::{
    sim::{Chain, Fault, Server, Transaction, holder, signer},
    support::{Project, manifest},
};

const ITEMS: &str = "fields: {transaction: [hash, from, type]}
transactions: [{}]
sources: [{type: rpc, url: '${RPC_URL}'}]";

/// One block with a transaction of each kind, all in the name of one holder.
fn project() -> (Project, Chain, Server) {
    let chain = Chain::new(1).signed();
    chain.mine_with(vec![Transaction { from: holder(1), ..Transaction::default() }; 6]);
    let (project, node) = (Project::new(&manifest(&[ITEMS])), Server::node(&chain));
    project.set("RPC_URL", &node.url);
    (project, chain, node)
}

#[test]
fn every_type_is_proven_and_stored() {
    let (project, chain, _node) = project();
    project.index(&chain);
    let block = chain.head();
    let hashes = block.transaction_hashes.iter().enumerate();
    let sender = signer(holder(1));
    assert_eq!(
        project.rows("select hash, \"from\", type from transactions order by transaction_index"),
        hashes.map(|(at, hash)| format!("{hash}|{sender:#x}|{}", block.kind(at))).collect_vec()
    );
    assert_eq!(project.rows("select count(distinct type) from transactions"), ["5"]);
}

#[test]
fn a_forged_sender_or_a_type_made_up_is_refused() {
    let [sender, other] = [signer(holder(1)), holder(2)].map(|it| &*format!("{it:#x}").leak());
    for (lie, refusal) in [
        (Fault::Rewrite(sender, other), "verifyTxSender failed"),
        (Fault::Rewrite(r#""type":"0x2""#, r#""type":"0x55""#), "type 0x55 are not known"),
    ] {
        let (project, _chain, node) = project();
        node.fail(lie);
        let squid = project.start("process");
        squid.wait_for_log(refusal);
        assert_eq!(project.try_rows("select hash from transactions").unwrap_or_default(), [""; 0]);
    }
}
